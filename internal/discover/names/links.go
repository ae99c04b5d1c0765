package names

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"jiffymon/metric"
)

const (
	maxLinks = 100_000
	// The kubelet cuts a link's name at 255 bytes, and the id comes last.
	maxLinkName = 255
	minCutID    = 8
	fullID      = 64
	// firstReadTimeout is how long the first reading may delay the first snapshot.
	firstReadTimeout = 250 * time.Millisecond
)

type logLinks struct {
	*directory
	dir string
}

// LogLinks names Kubernetes containers after the kubelet's links in dir,
// normally /var/log/containers. It lists the directory and opens nothing in it.
func LogLinks(dir string, log *slog.Logger) Source {
	l := &logLinks{newDirectory(metric.Kubernetes, "log links in "+dir, log), dir}
	// A local directory answers in time for the first snapshot to have names.
	first := make(chan map[string]*entry, 1)
	go func() {
		index, _ := l.fetch(context.Background(), nil) // Run reports a failure, if names are needed
		first <- index
	}()
	select {
	case index := <-first:
		l.update(index)
	case <-time.After(firstReadTimeout):
	}
	return l
}

func (l *logLinks) Run(ctx context.Context, changed func()) { l.poll(ctx, changed, l.fetch) }

func (l *logLinks) Check(ctx context.Context) error {
	if len(l.ids(true)) == 0 {
		return nil // a node without pods has no such directory
	}
	_, err := l.fetch(ctx, nil)
	return err
}

// fetch reads the links of the containers in ids, which is sorted. A link whose
// id was cut short is matched by prefix. If ids is nil, fetch reads every link.
func (l *logLinks) fetch(_ context.Context, ids []string) (map[string]*entry, error) {
	dir, err := os.Open(l.dir + "/.") // "/." fails on a FIFO, where opening it would block
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	index := map[string]*entry{}
	for seen := 0; ; {
		files, err := dir.Readdirnames(1000)
		switch seen += len(files); {
		case errors.Is(err, io.EOF):
			return index, nil
		case err != nil:
			return nil, err
		case seen > maxLinks:
			return nil, fmt.Errorf("%s has more than %d entries", l.dir, maxLinks)
		}
		for _, file := range files {
			id, e := parseLink(file)
			if e == nil {
				continue
			}
			if i, _ := slices.BinarySearch(ids, id); i < len(ids) && strings.HasPrefix(ids[i], id) {
				index[ids[i]] = e
			} else if ids == nil {
				index[id] = e
			}
		}
	}
}

// parseLink reads POD_NAMESPACE_CONTAINER-ID.log. None of the three names can
// hold an underscore.
func parseLink(file string) (id string, e *entry) {
	stem, isLog := strings.CutSuffix(file, ".log")
	dash := strings.LastIndexByte(stem, '-')
	if !isLog || dash < 0 {
		return "", nil
	}
	id, parts := stem[dash+1:], strings.Split(stem[:dash], "_")
	cut := len(file) == maxLinkName && len(id) >= minCutID && len(id) < fullID
	if len(id) != fullID && !cut || strings.Trim(id, "0123456789abcdef") != "" || len(parts) != 3 || slices.Contains(parts, "") {
		return "", nil
	}
	return id, &entry{app: metric.Clean(parts[0]), queue: metric.Clean(parts[1]), name: metric.Clean(parts[2])}
}
