package names

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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
	client httpclient.Options
}

// Socket names the containers of runtime, Docker or Podman, through the Docker
// Engine API on a Unix socket. It gets /_ping and /containers/json, which
// unlike an inspection does not return a container's environment.
func Socket(runtime metric.Runtime, path string, log *slog.Logger) Source {
	return &socket{newDirectory(runtime, string(runtime)+" socket "+path, log), httpclient.Options{Socket: path}}
}

func (s *socket) Run(ctx context.Context, changed func()) { s.poll(ctx, changed, s.fetch) }

func (s *socket) Check(ctx context.Context) error {
	_, err := s.fetch(ctx, []string{strings.Repeat("0", fullID)})
	return err
}

// fetch returns what it has learnt even with an error.
func (s *socket) fetch(ctx context.Context, ids []string) (_ map[string]*entry, first error) {
	base, err := s.baseURL(ctx)
	if err != nil {
		return nil, err
	}
	index := make(map[string]*entry, len(ids))
	for batches := slices.Collect(slices.Chunk(ids, idsPerRequest)); len(batches) > 0; batches = batches[1:] {
		filters, _ := json.Marshal(map[string][]string{"id": batches[0]})
		query := url.Values{"all": {"true"}, "filters": {string(filters)}} // "all" includes a container that is still starting
		err := get(ctx, s.client, base+"/containers/json?"+query.Encode(), "", func(answer *http.Response) error {
			return parseContainers(answer.Body, batches[0], index)
		})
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

// baseURL returns the address of the daemon's own version of the API. Docker has
// deprecated paths with no version, and no fixed version suits both old daemons
// and new. Behind a proxy that hides the version, the address has none.
func (s *socket) baseURL(ctx context.Context) (string, error) {
	base := "http://localhost"
	err := get(ctx, s.client, base+"/_ping", "", func(answer *http.Response) error {
		if version := answer.Header.Get("Api-Version"); apiVersion.MatchString(version) {
			base += "/v" + version
		}
		return nil
	})
	if _, refused := errors.AsType[*statusError](err); refused {
		return base, nil
	}
	return base, err
}

// parseContainers adds those of ids that the list has to index.
func parseContainers(body io.Reader, ids []string, index map[string]*entry) error {
	list := newStream(body)
	return list.each('[', func() error {
		var c struct {
			ID     string
			Names  shortList[string]
			Image  string
			Labels struct {
				NomadAllocation string `json:"com.hashicorp.nomad.alloc_id"` // set by Nomad's Docker driver
				Project         string `json:"com.docker.compose.project"`
				Service         string `json:"com.docker.compose.service"`
				SwarmService    string `json:"com.docker.swarm.service.name"`
				Workload        string `json:"jiffymon/workload"`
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
		e.labels = cleanLabels(metric.LabelImage, c.Image, metric.LabelWorkload, c.Labels.Workload,
			metric.LabelComposeProject, c.Labels.Project, metric.LabelComposeService, cmp.Or(c.Labels.Service, c.Labels.SwarmService))
		index[c.ID] = e
		return nil
	})
}
