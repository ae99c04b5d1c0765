package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/go-faster/jx"

	"jiffymon/internal/task"
	"jiffymon/metric"
)

const (
	yarnInterval = 15 * time.Second
	// maxYARNBytes holds some 30,000 running applications.
	maxYARNBytes = 64 << 20
	maxYARNApps  = 1 << 16
)

// yarnApps holds the ResourceManager's applications by id.
type yarnApps map[string]yarnApp

type yarnApp struct{ name, queue, user string }

// withNames returns id with the ResourceManager's name, queue and user.
func (apps yarnApps) withNames(id *identity) *identity {
	reported, ok := apps[id.ID]
	if !ok || id.Runtime != metric.YARN {
		return id
	}
	return &identity{id.ID, id.Runtime, cmp.Or(reported.queue, id.Queue), cmp.Or(reported.user, id.User), reported.name}
}

// A ResourceManager is a client of one ResourceManager's REST API.
type ResourceManager interface {
	Get(ctx context.Context, resource string, parameters url.Values, read func(io.Reader) error) error
}

// followYARN polls the ResourceManagers until ctx ends. A standby answers with a
// redirect, which counts as a failure. While none answers, the last answer is kept.
func (h *Hub) followYARN(ctx context.Context) {
	managers, active, last := h.opts.ResourceManagers, 0, ""
	for pause := time.Duration(0); task.Sleep(ctx, pause); pause = yarnInterval {
		var failures error
		result := resultFailed
		for range managers {
			apps, err := askYARN(ctx, managers[active])
			if err == nil {
				h.yarn.Store(&apps)
				result = resultAccepted
				break
			}
			failures, active = errors.Join(failures, err), (active+1)%len(managers)
		}
		h.yarnPolls.WithLabelValues(result).Inc()
		switch {
		case result == last || ctx.Err() != nil:
		case result == resultAccepted:
			h.opts.Logger.Info("the ResourceManager names applications")
		default:
			h.opts.Logger.Warn("no ResourceManager answers: new applications have no names", "error", failures)
		}
		last = result
	}
}

func askYARN(ctx context.Context, manager ResourceManager) (apps yarnApps, err error) {
	query := url.Values{"states": {"ACCEPTED,RUNNING"}, "deSelects": {"resourceRequests"}}
	err = manager.Get(ctx, "apps", query, func(answer io.Reader) (err error) {
		apps, err = parseYARNApps(answer)
		return err
	})
	return apps, err
}

// parseYARNApps reads {"apps":{"app":[…]}}, where either member may be null or
// left out when there is no application.
func parseYARNApps(answer io.Reader) (yarnApps, error) {
	limited := &io.LimitedReader{R: answer, N: maxYARNBytes + 1}
	apps, queues, d := yarnApps{}, queueSet{}, jx.Decode(limited, 32<<10)
	readApp := func() error {
		var id string
		var app yarnApp
		fields := map[string]*string{"id": &id, "name": &app.name, "queue": &app.queue, "user": &app.user}
		err := object(d, func(key []byte) error {
			field := fields[string(key)]
			if field == nil {
				return d.Skip()
			}
			text, err := d.Str()
			*field = metric.Clean(text)
			return err
		})
		if !queues.add(queueKey{metric.YARN, app.queue}) {
			return fmt.Errorf("it has more than the limit of %d queues", maxQueues)
		}
		apps[id] = app
		return err
	}
	err := document(d, only(d, "apps", func() error {
		return object(d, only(d, "app", func() error { return array(d, maxYARNApps, readApp) }))
	}))
	if limited.N == 0 {
		return nil, fmt.Errorf("the answer is larger than the limit of %d MiB", maxYARNBytes>>20)
	}
	if err != nil {
		return nil, fmt.Errorf("the answer is not a list of applications: %w", err)
	}
	return apps, nil
}
