package publish

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// A fakeReceiver gives its replies in turn, and then accepts.
type fakeReceiver struct {
	replies []http.HandlerFunc
	down    time.Duration // for how long it refuses connections

	mu    sync.Mutex
	at    []time.Duration
	beats []metric.Heartbeat
}

// gaps returns the seconds between heartbeats.
func (f *fakeReceiver) gaps() (gaps []float64) {
	for i := 1; i < len(f.at); i++ {
		gaps = append(gaps, (f.at[i] - f.at[i-1]).Seconds())
	}
	return gaps
}

// runHeartbeats runs a sender for five minutes of a fake clock, with a source
// that ticks for the first four. It returns the log.
func runHeartbeats(t *testing.T, fakes ...*fakeReceiver) string {
	var log bytes.Buffer
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		opts := HeartbeatOptions{Token: func() string { return "token-secret" }, Logger: slog.New(slog.NewTextHandler(&log, nil))}
		for i := range fakes {
			opts.URLs = append(opts.URLs, fmt.Sprintf("http://localhost:%d?key=query-secret", i+1))
		}
		sender, err := NewHeartbeatSender(tickingSource{start, start.Add(4 * time.Minute)}, opts)
		if err != nil {
			t.Fatal(err)
		}
		for i, f := range fakes {
			l := metrictest.ServePipes(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				var h metric.Heartbeat
				if err := json.NewDecoder(r.Body).Decode(&h); err != nil || h.Check() != nil {
					t.Errorf("a bad heartbeat: %v, %v", err, h.Check())
				}
				if r.URL.Path != heartbeatPath || r.Header.Get("Authorization") != "Bearer token-secret" {
					t.Errorf("a request for %s with %v", r.URL, r.Header)
				}
				f.mu.Lock()
				n := len(f.at)
				f.at, f.beats = append(f.at, time.Since(start)), append(f.beats, h)
				f.mu.Unlock()
				if n < len(f.replies) {
					f.replies[n](w, r)
				}
			}))
			sender.receivers[i].client.Transport.(*http.Transport).DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
				if time.Since(start) < f.down {
					return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
				}
				return l.Dial(ctx, network, address)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		sender.Run(ctx)
		if took := time.Since(start); took != 5*time.Minute {
			t.Errorf("Run returned after %v", took)
		}
	})
	if strings.Contains(log.String(), "secret") {
		t.Errorf("the log has a secret:\n%s", &log)
	}
	return log.String()
}

// wantGaps allows for jitter.
func wantGaps(t *testing.T, got []float64, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(got[:min(len(got), len(want))], want, func(got, want float64) bool { return got >= 0.9*want && got <= 1.1*want }) {
		t.Errorf("the gaps are %.1f, want them to begin with about %v", got, want)
	}
}

func TestAReceiverThatHangsDelaysNoOther(t *testing.T) {
	hang := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	slow, quick := &fakeReceiver{replies: slices.Repeat([]http.HandlerFunc{hang}, 100)}, &fakeReceiver{}
	runHeartbeats(t, slow, quick)

	wantGaps(t, slow.gaps(), 5+3, 5+6, 5+12, 5+12)
	gaps := quick.gaps()
	wantGaps(t, gaps, slices.Repeat([]float64{3}, 90)...)
	if slices.Max(gaps)-slices.Min(gaps) < 0.2 {
		t.Errorf("no jitter in %.2f", gaps)
	}
	for i, h := range quick.beats {
		if h.Seq != uint64(i+1) || h.AgentID != slow.beats[0].AgentID || h.IntervalSeconds != 3 {
			t.Fatalf("heartbeat %d has seq %d, agent %q and interval %v", i+1, h.Seq, h.AgentID, h.IntervalSeconds)
		}
	}
}

func TestRefusalsBackOffAndAreLoggedOnce(t *testing.T) {
	f := &fakeReceiver{replies: slices.Repeat([]http.HandlerFunc{reply(401, []byte(`{"error":"token-secret is \u001b wrong"}`))}, 4)}
	log := runHeartbeats(t, f)
	wantGaps(t, f.gaps(), 3, 6, 12, 12, 3, 3)
	if strings.Count(log, "\n") != 2 || !strings.Contains(log, "status 401: (hidden) is") || strings.Contains(log, `\x1b`) {
		t.Errorf("want one failure and one recovery in\n%s", log)
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	f := &fakeReceiver{replies: []http.HandlerFunc{reply(429, nil, "Retry-After", "60")}}
	runHeartbeats(t, f)
	if gaps := f.gaps(); gaps[0] < 60 || gaps[0] > 63 || gaps[1] > 3.3 {
		t.Errorf("the gaps are %.1f", gaps)
	}
}

func TestAHeartbeatFollowsNoRedirect(t *testing.T) {
	f := &fakeReceiver{replies: []http.HandlerFunc{reply(307, nil, "Location", "/elsewhere")}}
	if log := runHeartbeats(t, f); !strings.Contains(log, "status 307") {
		t.Errorf("the log is\n%s", log)
	}
}

func TestAReplyWithNoEndHoldsUpNoHeartbeat(t *testing.T) {
	nodetest.Capped(t, 32, func(t *testing.T) {
		f := &fakeReceiver{replies: []http.HandlerFunc{endlessReply(200)}}
		runHeartbeats(t, f)
		wantGaps(t, f.gaps(), 3, 3)
	})
}

func TestAReceiverThatWasDownIsFilledWithinAnInterval(t *testing.T) {
	f := &fakeReceiver{down: 2 * time.Minute}
	runHeartbeats(t, f)
	if late := f.at[0] - f.down; late > 3300*time.Millisecond {
		t.Errorf("the first heartbeat came %v after the receiver", late)
	}
}

func TestFiguresOfAStoppedLoopAreNotSentAsCurrent(t *testing.T) {
	f := &fakeReceiver{}
	runHeartbeats(t, f)
	first, last := f.beats[0].Node.Metrics.CPULogicalCores, f.beats[len(f.beats)-1].Node.Metrics.CPULogicalCores
	if !first.Available() || last != metric.Absent(metric.Stale) {
		t.Errorf("the node's CPUs are %v at first and %v at last", first, last)
	}
}

func TestAHeartbeatIsCutToFitAndSaysSo(t *testing.T) {
	nodetest.Capped(t, 128, func(t *testing.T) {
		s := metrictest.Busy(10_000)
		for i := range s.Containers {
			s.Containers[i].App += strings.Repeat("<", 1000) // six bytes each in JSON
		}
		sender, err := NewHeartbeatSender(sourceOf(s), HeartbeatOptions{})
		if err != nil {
			t.Fatal(err)
		}
		body, err := sender.encode(s, 1)
		if err != nil {
			t.Fatal(err)
		}
		var h metric.Heartbeat
		if err := json.Unmarshal(body, &h); err != nil {
			t.Fatal(err)
		}
		if len(body) > metric.MaxHeartbeatBytes || len(body) < metric.MaxHeartbeatBytes*9/10 || len(h.Apps)+h.AppsOmitted != len(s.Containers) || h.Check() != nil {
			t.Errorf("%d bytes hold %d applications and omit %d: %v", len(body), len(h.Apps), h.AppsOmitted, h.Check())
		}
	})
}
