package names

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"jiffymon/internal/httpclient"
	"jiffymon/metric"
)

const idsPerRequest = 50

type socket struct {
	*directory
	path string
}

// Socket names the containers of runtime, Docker or Podman, through the Docker
// Engine API on a Unix socket. It gets /_ping and /containers/json, which
// unlike an inspection does not return a container's environment.
func Socket(runtime metric.Runtime, path string, log *slog.Logger) Source {
	return &socket{newDirectory(runtime, log), path}
}

func (s *socket) String() string { return string(s.runtime) + " socket " + s.path }

func (s *socket) Run(ctx context.Context, changed func()) { s.poll(ctx, changed, s.String(), s.fetch) }

func (s *socket) Check(ctx context.Context) error {
	_, err := s.fetch(ctx, []string{strings.Repeat("0", fullID)})
	return err
}

// fetch returns what it has learnt even with an error.
func (s *socket) fetch(ctx context.Context, ids []string) (_ map[string]*entry, first error) {
	prefix, err := s.versionPrefix(ctx)
	if err != nil {
		return nil, err
	}
	index := make(map[string]*entry, len(ids))
	for batches := slices.Collect(slices.Chunk(ids, idsPerRequest)); len(batches) > 0; batches = batches[1:] {
		err := s.list(ctx, prefix, batches[0], index)
		switch status, refused := errors.AsType[*statusError](err); {
		case err == nil:
		case !refused || status.Code != http.StatusInternalServerError:
			return index, err
		case len(batches[0]) > 1: // Podman fails a whole list for one container that it cannot inspect
			batches = slices.AppendSeq(batches, slices.Chunk(batches[0], 1))
		default:
			first = cmp.Or(first, err)
		}
	}
	return index, first
}

var apiVersion = regexp.MustCompile(`^\d{1,3}\.\d{1,3}$`)

// versionPrefix returns the start of a path in the daemon's own version of the
// API. Docker has deprecated paths with no version, and no fixed version suits both
// old daemons and new. Behind a proxy that hides the version, the prefix is empty.
func (s *socket) versionPrefix(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := s.get(ctx, "/_ping")
	if _, refused := errors.AsType[*statusError](err); refused {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if version := response.Header.Get("Api-Version"); apiVersion.MatchString(version) {
		return "/v" + version, nil
	}
	return "", nil
}

func (s *socket) list(ctx context.Context, prefix string, ids []string, index map[string]*entry) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	filters, err := json.Marshal(map[string][]string{"id": ids})
	if err != nil {
		return err
	}
	// "all" includes a container that is still starting.
	query := url.Values{"all": {"true"}, "filters": {string(filters)}}
	response, err := s.get(ctx, prefix+"/containers/json?"+query.Encode())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := parseContainers(response.Body, ids, index); err != nil {
		return fmt.Errorf("read the list of containers: %w", err)
	}
	return nil
}

func (s *socket) get(ctx context.Context, resource string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+resource, nil)
	if err != nil {
		return nil, err
	}
	return send(httpclient.Options{Socket: s.path}, request)
}

// parseContainers adds those of ids that the list has to index.
func parseContainers(body io.Reader, ids []string, index map[string]*entry) error {
	list := newStream(body)
	return list.each('[', func() error {
		var c struct {
			ID     string `json:"Id"`
			Names  shortList[string]
			Image  string
			Labels struct {
				NomadAllocation string `json:"com.hashicorp.nomad.alloc_id"` // set by Nomad's Docker driver
			}
		}
		if err := list.next(&c); err != nil || !slices.Contains(ids, c.ID) {
			return err
		}
		e := &entry{app: metric.Clean(c.Labels.NomadAllocation)}
		for _, name := range c.Names {
			// "/web/db" is what a linked container calls this one.
			if name = strings.TrimPrefix(name, "/"); e.name == "" && !strings.Contains(name, "/") {
				e.name = metric.Clean(name)
			}
		}
		if c.Image != "" {
			e.labels = map[string]string{metric.LabelImage: metric.Clean(c.Image)}
		}
		index[c.ID] = e
		return nil
	})
}
