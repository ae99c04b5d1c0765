package publish

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"time"

	"jiffymon/internal/credential"
	"jiffymon/internal/httpclient"
	"jiffymon/internal/task"
	"jiffymon/internal/usage"
	"jiffymon/metric"
)

const (
	// maxBackoffIntervals keeps the longest pause, with its jitter, below the
	// five intervals after which a hub marks a node stale by default.
	maxBackoffIntervals = 4
	maxReplyBytes       = 16 << 10
	lastUploadTimeout   = 2 * time.Second
)

// The values of the result label of jiffymon_heartbeats_total.
const (
	heartbeatAccepted    = "accepted"
	heartbeatRefused     = "refused"     // an answer other than 2xx
	heartbeatUnreachable = "unreachable" // no answer
)

// A receiver is one URL that heartbeats go to. Only its own goroutine uses it.
type receiver struct {
	*HeartbeatSender
	url, name     string // the name lacks the query, which may hold a key
	usageURL      string
	containersURL *url.URL
	client        *httpclient.Client
	logger        *slog.Logger

	seq         uint64
	backoff     int     // intervals to wait after the next failure
	last        outcome // each change is logged
	position    string  // among the summaries, as the receiver last gave it
	uploadFails bool
	relayFails  bool
}

type outcome struct {
	result string
	status int // of a refusal
}

func newReceiver(s *HeartbeatSender, u *url.URL) *receiver {
	r := &receiver{
		HeartbeatSender: s, url: u.String(), name: u.Scheme + "://" + u.Host + u.EscapedPath(), backoff: 1,
		usageURL: u.JoinPath("../usage").String(), containersURL: u.JoinPath("../containers"), client: s.newClient(nil),
	}
	r.logger = s.opts.Logger.With("receiver", r.name)
	for _, result := range []string{heartbeatAccepted, heartbeatRefused, heartbeatUnreachable} {
		s.results.WithLabelValues(r.name, result)
	}
	return r
}

func (r *receiver) run(ctx context.Context) {
	defer func() { r.client.CloseIdleConnections() }()
	// Agents that start together spread themselves over the interval.
	for pause := rand.N(r.opts.Interval); task.Sleep(ctx, pause); {
		if s := current(r.source.Latest()); s != nil {
			pause = r.send(ctx, s)
		} else {
			pause = jitter(r.opts.Interval)
		}
	}
	r.uploadLast(ctx)
}

// uploadLast sends the summaries that an agent makes as it stops, since its node may never return.
func (r *receiver) uploadLast(ctx context.Context) {
	if r.position == "" || r.last.result != heartbeatAccepted {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastUploadTimeout)
	defer cancel()
	if task.Receive(ctx, r.opts.Summaries.Done()); ctx.Err() == nil {
		r.upload(ctx, r.source.Latest().Node.Name, r.position)
	}
}

// send sends one heartbeat, and returns how long to wait before the next.
func (r *receiver) send(ctx context.Context, s *metric.Snapshot) time.Duration {
	interval, began := r.opts.Interval, time.Now()
	if r.last.result != heartbeatAccepted && r.opts.TLS != nil {
		// A renewed certificate may fix the last failure.
		r.client.CloseIdleConnections()
		r.client = r.newClient(r.opts.TLS())
	}
	r.seq++
	var answer answer
	body, err := r.encode(s, r.seq)
	if err == nil {
		answer, err = r.post(ctx, r.url, body)
	}
	if err == nil && answer.header.Get(metric.WantsSnapshotHeader) != "" && !r.opts.WithholdSnapshots {
		r.relay(ctx, s)
	}
	if position := answer.header.Get(usage.PositionHeader); err == nil && position != "" && r.opts.Summaries != nil {
		r.position = position
		r.upload(ctx, s.Node.Name, position)
	}
	if ctx.Err() != nil {
		return 0
	}
	r.report(answer.status, err)
	// Backing off does not help a receiver that is down, and when it restarts it
	// must hear from every node within one interval.
	if err == nil || notListening(err) {
		r.backoff = 1
		return jitter(interval) - time.Since(began)
	}
	pause := jitter(time.Duration(r.backoff) * interval)
	r.backoff = min(2*r.backoff, maxBackoffIntervals)
	if retryAfter := httpclient.RetryAfter(answer.header); retryAfter > pause {
		return retryAfter + rand.N(interval) // or all agents would return at once
	}
	return pause
}

// jitter returns d, give or take a tenth.
func jitter(d time.Duration) time.Duration { return d - d/10 + rand.N(d/5+1) }

func notListening(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial" && !op.Timeout()
}

// upload sends the summaries that follow a position. Whatever fails, the answer to the
// next heartbeat says again what is wanted.
func (r *receiver) upload(ctx context.Context, node, position string) {
	var answer answer
	body, err := r.opts.Summaries.Upload(node, position)
	if body != nil {
		answer, err = r.post(ctx, r.usageURL, body)
	}
	fails := err != nil && answer.status != http.StatusServiceUnavailable && ctx.Err() == nil
	if fails && !r.uploadFails {
		r.logger.Warn("cannot send the summaries of workloads", "error", metric.Clean(err.Error()))
	}
	r.uploadFails = fails
}

// relay sends a snapshot that a hub has asked for. If that fails, the hub's reader
// learns only that none came, so the log has the cause.
func (r *receiver) relay(ctx context.Context, s *metric.Snapshot) {
	var answer answer
	body, err := relayedBody(s)
	if err == nil {
		target := *r.containersURL
		query := target.Query()
		query.Set("node", s.Node.Name)
		target.RawQuery = query.Encode()
		answer, err = r.post(ctx, target.String(), body)
	}
	fails := err != nil && answer.status != http.StatusServiceUnavailable && ctx.Err() == nil
	if fails && !r.relayFails {
		r.logger.Warn("cannot send the containers that the hub asks for", "error", metric.Clean(err.Error()))
	}
	r.relayFails = fails
}

// relayedBody is what /api/v1/snapshot serves to anyone, so it has no processes.
func relayedBody(s *metric.Snapshot) ([]byte, error) {
	const leastContainerBytes = 1 << 10
	if len(s.Containers)*leastContainerBytes <= metric.MaxRelayedBytes {
		open := *s
		open.Processes = nil
		var body bytes.Buffer
		if err := WriteJSON(&body, &open); err != nil || body.Len() <= metric.MaxRelayedBytes {
			return body.Bytes(), err
		}
	}
	return nil, fmt.Errorf("the snapshot of %d containers is larger than %d MiB", len(s.Containers), metric.MaxRelayedBytes>>20)
}

// An answer is zero if there was none.
type answer struct {
	status int
	header http.Header
}

// post returns an error unless the answer is 2xx.
func (r *receiver) post(ctx context.Context, url string, body []byte) (_ answer, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "jiffymon/"+cmp.Or(r.opts.Version, "unknown"))
	var token string
	if r.opts.Token != nil {
		token = r.opts.Token()
		request.Header.Set("Authorization", "Bearer "+token)
	}
	defer func() { err = credential.Redact(err, request.URL, token) }()
	response, err := r.client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes)) // the status decides; the body only explains
	if response.StatusCode/100 == 2 {
		return answer{response.StatusCode, response.Header}, nil
	}
	var refusal struct{ Error string }
	_ = json.Unmarshal(reply, &refusal) // not every receiver is a hub
	return answer{response.StatusCode, response.Header},
		fmt.Errorf("status %d: %s", response.StatusCode, cmp.Or(refusal.Error, http.StatusText(response.StatusCode)))
}

// report counts a heartbeat, and logs its outcome if that differs from the last.
func (r *receiver) report(status int, err error) {
	now := outcome{result: heartbeatAccepted}
	if err != nil {
		now = outcome{heartbeatRefused, status}
		if status == 0 {
			now.result = heartbeatUnreachable
		}
	}
	r.results.WithLabelValues(r.name, now.result).Inc()
	switch {
	case now == r.last:
	case err == nil:
		r.logger.Info("receiver accepts heartbeats")
	default:
		r.logger.Warn("heartbeat failed", "result", now.result, "error", metric.Clean(err.Error()))
	}
	r.last = now
}
