package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/go-faster/jx"

	"jiffymon/internal/credential"
	"jiffymon/metric"
)

const (
	yarnInterval = 15 * time.Second
	yarnTimeout  = 10 * time.Second
	// maxYARNBytes holds some 30,000 running applications.
	maxYARNBytes = 64 << 20
	maxYARNApps  = 1 << 16
)

// yarnApps is what the ResourceManager says of applications, by their ids.
type yarnApps map[string]yarnApp

type yarnApp struct{ name, queue, user string }

// amend returns id with what the ResourceManager says of it.
func (apps yarnApps) amend(id *identity) *identity {
	if id.Runtime != metric.YARN {
		return id
	}
	told, ok := apps[id.ID]
	if !ok {
		return id
	}
	return &identity{id.ID, id.Runtime, cmp.Or(told.queue, id.Queue), cmp.Or(told.user, id.User), told.name}
}

func newYARNTransport() *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10,
		TLSHandshakeTimeout: yarnTimeout, // a handshake outlives the request that began it
	}
}

// followYARN asks the ResourceManagers until ctx ends. While none answers, the
// last answer stands.
func (h *Hub) followYARN(ctx context.Context, transport http.RoundTripper) {
	urls, active, last := h.opts.ResourceManagers, 0, ""
	every(ctx, yarnInterval, func() {
		var failures error
		result := resultFailed
		for range urls {
			apps, err := askYARN(ctx, transport, urls[active])
			if err == nil {
				h.yarn.Store(&apps)
				result = resultAccepted
				break
			}
			failures, active = errors.Join(failures, err), (active+1)%len(urls)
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
	})
}

// askYARN follows no redirect: a standby's leads to the active one, which has
// a URL of its own.
func askYARN(ctx context.Context, transport http.RoundTripper, base string) (apps yarnApps, err error) {
	u, err := url.Parse(base)
	if err != nil {
		return nil, errors.New("a ResourceManager's URL is malformed")
	}
	given := *u
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", u.Host, credential.Redact(err, &given))
		}
	}()
	query := u.Query() // it may hold user.name
	query.Set("states", "ACCEPTED,RUNNING")
	query.Set("deSelects", "resourceRequests")
	u.RawQuery = query.Encode()
	ctx, cancel := context.WithTimeout(ctx, yarnTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.JoinPath("ws/v1/cluster/apps").String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return parseYARNApps(response.Body)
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
