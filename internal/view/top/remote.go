package top

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/go-faster/jx"

	"jiffymon/internal/httpclient"
	"jiffymon/internal/task"
	"jiffymon/metric"
)

const (
	// maxAnswerBytes has room for the snapshot of about 15,000 containers.
	maxAnswerBytes = 64 << 20
	// maxAnswerItems bounds the items of all lists in an answer. An item can be
	// three bytes of JSON and take hundreds once decoded.
	maxAnswerItems = 500_000
	answerTimeout  = 10 * time.Second
	// bytesPerSecond is the most that top downloads from a server, on average.
	bytesPerSecond = 2 << 20
	// expiryGrace is how long figures stay on the screen after the next are due.
	expiryGrace = 5 * time.Second
)

// Remote is the [Feed] of an agent or a hub, whichever answers at URL. It is
// for one goroutine.
type Remote struct {
	URL      *url.URL
	Interval time.Duration
	Client   *httpclient.Client
	// Tokens, if set, returns a list whose first item is the bearer token, or the
	// password of User. No redirect is followed.
	Tokens func() []string
	User   string

	hub      bool // the server has answered as a hub
	asked    query
	due      time.Time
	received int // bytes, for the current frame

	counters         counterLog
	sampled, arrived time.Time // of the newest snapshot: by its clock, and by ours
}

// NewRemote returns the feed of a server. The TLS configuration may be nil.
func NewRemote(server *url.URL, secure *tls.Config) *Remote {
	return &Remote{URL: server, Client: httpclient.New(httpclient.Options{Timeout: answerTimeout, Proxy: true, TLS: secure})}
}

func (r *Remote) next(ctx context.Context, q query) (*frame, error) {
	// A hub sorts and filters, so a new query goes to it at once.
	if (!r.hub || q == r.asked) && !task.Sleep(ctx, time.Until(r.due)) {
		return nil, ctx.Err()
	}
	if r.received = 0; q.node != r.asked.node {
		r.counters = nil
	}
	f, err := r.fetch(ctx, q)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	period := max(r.Interval, time.Duration(r.received)*time.Second/bytesPerSecond)
	r.asked, r.due = q, time.Now().Add(period)
	if err != nil {
		r.counters = nil // no rate spans an outage
		return nil, fmt.Errorf("%s: %w", r.URL.Host, err)
	}
	if f.expires = r.due.Add(expiryGrace); q.node != "" {
		f.expires = r.due.Add(answerTimeout) // the hub answers after the node's next heartbeat
	}
	return f, nil
}

func (r *Remote) fetch(ctx context.Context, q query) (*frame, error) {
	switch {
	case q.node != "":
		return r.relayedFrame(ctx, q.node)
	case r.hub:
		return r.hubFrame(ctx, q)
	}
	f, err := r.agentFrame(ctx, "snapshot", nil)
	if err == nil && q.grouping == byQueue {
		return nil, errors.New("it is an agent, and only a hub lists queues")
	}
	if errors.Is(err, ErrNotFound) {
		f, err = r.hubFrame(ctx, q)
		r.hub = err == nil
	}
	if errors.Is(err, ErrNotFound) {
		return nil, errors.New("status 404: neither an agent nor a hub is at this URL")
	}
	return f, err
}

// relayedFrame has a hub fetch the snapshot of one of its nodes.
func (r *Remote) relayedFrame(ctx context.Context, node string) (*frame, error) {
	f, err := r.agentFrame(ctx, "containers", url.Values{"node": {node}})
	if errors.Is(err, ErrNotFound) {
		return nil, errors.New("it does not list a node's containers: it is not a hub, or an older release")
	}
	r.hub = r.hub || err == nil
	return f, err
}

func (r *Remote) agentFrame(ctx context.Context, route string, parameters url.Values) (*frame, error) {
	var s metric.Snapshot
	if err := r.Get(ctx, route, parameters, &s); err != nil {
		return nil, err
	}
	if s.Version != metric.Version {
		return nil, fmt.Errorf("the snapshot has version %d, and this jiffymon reads version %d", s.Version, metric.Version)
	}
	// The agent's clock may differ from ours, so a snapshot's age counts from when
	// we first saw it.
	if !s.Time.Equal(r.sampled) {
		r.sampled, r.arrived = s.Time, time.Now()
	}
	if s.Node.Metrics.Containers == metric.Absent(metric.Stale) || time.Since(r.arrived) > s.MaxAge() {
		return nil, errors.New("the agent has stopped sampling")
	}
	f := nodeFrame(&s, r.counters.add(&s))
	f.processesErr = errors.New("only top on the node itself, without --from, can list them")
	return f, nil
}

// Get decodes the answer of a route of the JSON API, such as "snapshot".
func (r *Remote) Get(ctx context.Context, route string, parameters url.Values, answer any) error {
	response, err := r.request(ctx, r.Client, route, parameters)
	if err != nil {
		return err
	}
	defer response.Close()
	body, err := httpclient.ReadBody(response, maxAnswerBytes)
	if r.received += len(body); err != nil {
		return fmt.Errorf("read the answer: %w", err)
	}
	items := 0
	err = countItems(jx.DecodeBytes(body), &items)
	if items > maxAnswerItems {
		return fmt.Errorf("the answer lists more than %d items", maxAnswerItems)
	}
	if err == nil {
		err = json.Unmarshal(body, answer)
	}
	if err != nil {
		return fmt.Errorf("the answer is not that of an agent or a hub: %.300s", err.Error())
	}
	return nil
}

// Stream returns the body of an answer that may be long. It fails if the server stalls.
func (r *Remote) Stream(ctx context.Context, route string, parameters url.Values) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	client := *r.Client
	client.Timeout = 0
	body := &watchedBody{stalled: time.AfterFunc(answerTimeout, cancel), cancel: cancel}
	var err error
	if body.ReadCloser, err = r.request(ctx, &client, route, parameters); err != nil {
		defer cancel()
		return nil, body.explain(err)
	}
	body.stalled.Stop()
	return body, nil
}

// A watchedBody cancels its request when a read takes too long.
type watchedBody struct {
	io.ReadCloser
	stalled *time.Timer
	cancel  func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.stalled.Reset(answerTimeout)
	n, err := b.ReadCloser.Read(p)
	return n, b.explain(err)
}

func (b *watchedBody) explain(err error) error {
	if !b.stalled.Stop() && err != nil {
		return fmt.Errorf("no answer in %v", answerTimeout)
	}
	return err
}

func (b *watchedBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

func (r *Remote) request(ctx context.Context, client *httpclient.Client, route string, parameters url.Values) (io.ReadCloser, error) {
	target := r.URL.JoinPath("api/v1", route)
	target.RawQuery = parameters.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	if r.User != "" {
		request.SetBasicAuth(r.User, r.Tokens()[0])
	} else if r.Tokens != nil {
		request.Header.Set("Authorization", "Bearer "+r.Tokens()[0])
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, withoutAddress(err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, cmp.Or(nodeRefusal(response.Body), statusError(response.StatusCode, route))
	}
	return response.Body, nil
}

// countItems counts the items of every list in a JSON value, and builds nothing.
func countItems(d *jx.Decoder, items *int) error {
	switch d.Next() {
	case jx.Array:
		return d.Arr(func(d *jx.Decoder) error {
			*items++
			return countItems(d, items)
		})
	case jx.Object:
		return d.ObjBytes(func(d *jx.Decoder, _ []byte) error { return countItems(d, items) })
	}
	return d.Skip()
}

// withoutAddress shortens the error of a request, for a caller who names the server.
func withoutAddress(err error) error {
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return fmt.Errorf("no answer in %v", answerTimeout)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return failure.Err
	}
	return err
}

// ErrNotFound is wrapped by the error for a route that the server lacks.
var ErrNotFound = errors.New("status 404")

// nodeRefusal returns a hub's own words for why it has no snapshot of a node, or nil.
func nodeRefusal(body io.Reader) error {
	var refusal struct{ Error, Cause string }
	if json.NewDecoder(io.LimitReader(body, 4<<10)).Decode(&refusal) != nil || refusal.Cause != "unknown_node" && refusal.Cause != "silent" {
		return nil
	}
	return errors.New(refusal.Error)
}

// statusError explains an HTTP status other than 200.
func statusError(status int, route string) error {
	switch {
	case status == http.StatusUnauthorized:
		return errors.New("status 401: the server wants credentials, or other ones: give --from-token-file (with --from-user for a password) or --from-cert-file")
	case status == http.StatusForbidden:
		return errors.New("status 403: an agent with no credential serves this only on localhost: start it with --api-token-file and give that token in --from-token-file, or start it with --allow-unauthenticated")
	case status == http.StatusNotFound:
		return fmt.Errorf("%w: it has no /api/v1/%s", ErrNotFound, route)
	case status/100 == 3:
		return fmt.Errorf("status %d: a redirect, which is not followed", status)
	}
	return fmt.Errorf("status %d %s", status, http.StatusText(status))
}
