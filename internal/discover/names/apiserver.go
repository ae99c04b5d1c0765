package names

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"jiffymon/internal/credential"
	"jiffymon/internal/httpclient"
	"jiffymon/internal/task"
	"jiffymon/metric"
)

const (
	// A watch lasts between watchSeconds and twice that, so that the agents of a
	// cluster do not all reconnect at once.
	watchSeconds = 300
	firstBackoff = 500 * time.Millisecond
	lastBackoff  = time.Minute
)

// APIOptions configures [APIServer].
type APIOptions struct {
	URL      string
	NodeName string // as Kubernetes knows it
	// TokenFile and CAFile are read for every request, so both can be rotated.
	// Without a CAFile the system's authorities are trusted.
	TokenFile, CAFile string
	// Labels are the keys of the pod labels to keep.
	Labels []string
	Logger *slog.Logger
}

type apiServer struct {
	*directory
	opts APIOptions

	// For Run's goroutine only.
	pods    *podSet
	version string // where the next watch starts; empty if a list must come first
}

// APIServer names Kubernetes containers, and adds their images, requests,
// limits and labels, from a list and a watch of the node's pods.
func APIServer(opts APIOptions) Source {
	return &apiServer{directory: newDirectory(metric.Kubernetes, "Kubernetes API server "+opts.URL, opts.Logger), opts: opts, pods: newPodSet()}
}

func (a *apiServer) Check(ctx context.Context) error {
	pods, _, err := a.list(ctx)
	if err == nil && len(pods.byUID) == 0 && len(a.ids(true)) > 0 {
		return fmt.Errorf("it has no pod on a node called %q: set --node-name to the node's name in Kubernetes", a.opts.NodeName)
	}
	return err
}

func (a *apiServer) Run(ctx context.Context, changed func()) {
	for backoff := firstBackoff; ; {
		began := time.Now()
		err := a.follow(ctx, changed)
		if ctx.Err() != nil {
			return
		}
		// Only an attempt that lasted resets the backoff, so a server that
		// hangs up at once is not hammered.
		if time.Since(began) > lastBackoff {
			backoff = firstBackoff
		}
		pause := backoff + rand.N(backoff)
		backoff = min(2*backoff, lastBackoff)
		if status, ok := errors.AsType[*statusError](err); ok {
			pause = max(pause, status.retryAfter)
			if status.Code == http.StatusGone && a.version != "" {
				err = nil // an expired resourceVersion is normal
			}
			// Any error status may mean a bad resourceVersion, such as 504 for one that the
			// server has not reached. So list again, unless the server is overloaded.
			if status.Code != http.StatusTooManyRequests {
				a.version = ""
			}
		}
		if err != nil {
			a.report(err)
		}
		task.Sleep(ctx, pause)
	}
}

// follow lists the pods if it must, and then watches them until the watch ends.
func (a *apiServer) follow(ctx context.Context, changed func()) error {
	if a.version == "" {
		pods, version, err := a.list(ctx)
		if err != nil {
			return err
		}
		a.pods, a.version = pods, version
		a.publish(changed)
	}
	seconds := watchSeconds + rand.N(watchSeconds)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+requestTimeout)
	defer cancel()
	query := url.Values{"watch": {"true"}, "resourceVersion": {a.version}, "allowWatchBookmarks": {"true"}, "timeoutSeconds": {strconv.Itoa(seconds)}}
	return a.get(ctx, query, func(answer *http.Response) error {
		a.report(nil)
		return a.readEvents(answer.Body, changed)
	})
}

func (a *apiServer) publish(changed func()) {
	index := map[string]*entry{}
	for _, p := range a.pods.byUID {
		maps.Copy(index, p.entries)
	}
	if a.update(index) {
		changed()
	}
}

func (a *apiServer) list(ctx context.Context) (pods *podSet, version string, err error) {
	// Version 0 is served from the API server's cache, which indexes pods by
	// node. A list with no version can make etcd read every pod of the cluster.
	err = a.get(ctx, url.Values{"resourceVersion": {"0"}}, func(answer *http.Response) error {
		pods, version, err = parsePodList(answer.Body, a.opts.Labels)
		return err
	})
	return pods, version, err
}

// parsePodList holds one pod in memory at a time.
func parsePodList(body io.Reader, labels []string) (pods *podSet, version string, err error) {
	var metadata struct{ ResourceVersion string }
	list, pods := newStream(body), newPodSet()
	err = list.each('{', func() error {
		switch key, err := list.decoder.Token(); {
		case err != nil:
			return err
		case key == "metadata":
			return list.next(&metadata)
		case key != "items":
			return list.next(new(json.RawMessage))
		}
		return list.each('[', func() error {
			var p pod
			if err := list.next(&p); err != nil {
				return err
			}
			return pods.put(&p, labels)
		})
	})
	if err == nil && metadata.ResourceVersion == "" {
		err = errors.New("it has no resourceVersion")
	}
	return pods, metadata.ResourceVersion, err
}

func (a *apiServer) readEvents(body io.Reader, changed func()) error {
	for events := newStream(body); ; {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		err := events.next(&event)
		if err != nil && !malformed(err) {
			return nil // a server restarted or a proxy hung up; the next watch resumes here
		}
		if err == nil && event.Type == "ERROR" {
			status := &statusError{}
			if err = json.Unmarshal(event.Object, status); err == nil {
				return status
			}
		}
		if err == nil {
			err = a.apply(event.Type, event.Object, changed)
		}
		if err != nil {
			a.version = "" // a new watch from here would meet the same event again
			return err
		}
	}
}

func (a *apiServer) apply(kind string, object []byte, changed func()) error {
	var p pod
	err := json.Unmarshal(object, &p)
	if a.version = p.Metadata.ResourceVersion; err != nil || kind == "BOOKMARK" {
		return err
	}
	// For a short-lived container, DELETED may be the first event that has its id.
	err = a.pods.put(&p, a.opts.Labels)
	if a.publish(changed); kind == "DELETED" {
		a.pods.remove(p.Metadata.UID)
		a.publish(changed)
	}
	return err
}

// get asks for this node's pods.
func (a *apiServer) get(ctx context.Context, query url.Values, read func(*http.Response) error) error {
	for _, path := range []string{a.opts.TokenFile, a.opts.CAFile} {
		// Opening a FIFO would block for ever.
		if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 1<<20) {
			return fmt.Errorf("%s is not a regular file of at most 1 MiB", path)
		}
	}
	token, err := os.ReadFile(a.opts.TokenFile)
	if err != nil && a.opts.TokenFile != "" {
		return err
	}
	roots, err := credential.Authorities(a.opts.CAFile, nil)
	if err != nil {
		return err
	}
	query.Set("fieldSelector", "spec.nodeName="+strings.NewReplacer(`\`, `\\`, ",", `\,`, "=", `\=`).Replace(a.opts.NodeName))
	address := strings.TrimRight(a.opts.URL, "/") + "/api/v1/pods?" + query.Encode()
	client := httpclient.Options{TLS: credential.ClientTLS(roots, nil), Stream: query.Has("watch")}
	return get(ctx, client, address, strings.TrimSpace(strings.TrimPrefix(string(token), "\ufeff")), read)
}
