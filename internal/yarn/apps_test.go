package yarn

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/metric"
	"jiffymon/monitor"
)

// fakeManagers answers for the hosts a and b with no network, so that time can
// be simulated. Real ones are asked in e2e/yarn.
type fakeManagers struct {
	mu       sync.Mutex
	active   string
	requests []string
}

func (f *fakeManagers) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host == "silent" {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	resource := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/ws/v1/cluster/"), "apps/"), "/queue")
	f.requests = append(f.requests, r.URL.Host+":"+resource)
	status, body := http.StatusOK, fmt.Sprintf(`{"queue":"of %s for %s"}`, resource, r.FormValue("user.name"))
	switch {
	case r.URL.Host == "other", r.URL.Host == "starting" && resource != "info":
		status = http.StatusNotFound
	case r.URL.Host == "starting" && resource == "info":
		body = `{"clusterInfo":{"haState":"INITIALIZING"}}`
	case resource == "info" && r.URL.Host == f.active:
		body = `{"clusterInfo":{"haState":"ACTIVE"}}`
	case resource == "info":
		body = `{"clusterInfo":{"haState":"STANDBY"}}`
	case r.URL.Host != f.active:
		status = http.StatusTemporaryRedirect
	case resource == "forgotten":
		status = http.StatusNotFound
	case resource == "absurd":
		status = http.StatusBadRequest
	case resource == "broken":
		status = http.StatusInternalServerError
	}
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body)), Request: r}, nil
}

// failOver makes a host the active one, and returns the requests since the last call.
func (f *fakeManagers) failOver(host string) (requests []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	requests, f.requests, f.active = f.requests, nil, host
	return requests
}

func newFakeQueues(t *testing.T, log io.Writer, urls ...string) (*Apps, *fakeManagers) {
	t.Helper()
	q, err := NewApps(urls, Options{User: "us", Logger: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	f := &fakeManagers{active: "b"}
	for _, manager := range q.managers {
		manager.HTTP.Transport = f
	}
	return q, f
}

// queuesAfter runs a container of each application for a while.
func queuesAfter(q *Apps, wait time.Duration, apps ...string) (names []string) {
	var inventory monitor.Inventory
	for _, app := range apps {
		inventory.Targets = append(inventory.Targets, monitor.Target{Identity: metric.Identity{Runtime: metric.YARN, App: app}})
	}
	q.Decorate(&inventory)
	time.Sleep(wait)
	synctest.Wait()
	q.Decorate(&inventory)
	for _, target := range inventory.Targets {
		names = append(names, target.Queue)
	}
	return names
}

func TestANewApplicationIsAskedAboutAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, f := newFakeQueues(t, io.Discard, "http://a?user.name=ana", "http://b/")
		go q.Run(t.Context(), func() {})
		for _, step := range []struct {
			wait                   time.Duration
			apps, want, wantAsking string
			nextActive             string
		}{
			{time.Hour, "", "", "", "b"},
			{0, "x x y", "of x for us,of x for us,of y for us", "a:x b:x b:y", "b"},
			{recheckAge / 2, "", "", "", "b"},
			{0, "x", "of x for us", "", "b"}, // it left a moment ago
			{time.Hour, "absurd forgotten", ",", "b:absurd b:info b:forgotten b:info", "a"},
			{recheckAge / 2, "z", "of z for ana", "b:z a:z", "a"},
			{recheckAge / 2, "y", "of y for ana", "a:y", "a"}, // it left long ago
		} {
			got := strings.Join(queuesAfter(q, step.wait, strings.Fields(step.apps)...), ",")
			if asking := strings.Join(f.failOver(step.nextActive), " "); got != step.want || asking != step.wantAsking {
				t.Errorf("%s: got %q by %q, want %q by %q", step.apps, got, asking, step.want, step.wantAsking)
			}
		}
	})
}

func TestAMovedApplicationIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The fake's queues are named after the user, so a fail-over moves them all.
		q, f := newFakeQueues(t, io.Discard, "http://a?user.name=ana", "http://b")
		go q.Run(t.Context(), func() {})
		for _, step := range []struct {
			active string
			wait   time.Duration
			want   string
		}{
			{"b", 0, "of x for us,of y for us"},
			{"a", time.Minute, "of x for ana,of y for ana"},
			{"neither", time.Hour, "of x for ana,of y for ana"},
			{"b", 2 * maxQueueGap, "of x for us,of y for us"},
		} {
			f.failOver(step.active)
			if got := strings.Join(queuesAfter(q, step.wait, "x", "y"), ","); got != step.want {
				t.Errorf("with %s active: got %q, want %q", step.active, got, step.want)
			}
		}
		many := strings.Fields("c d e f g h i j k l m n")
		queuesAfter(q, time.Minute, many...)
		f.failOver("b")
		queuesAfter(q, time.Hour, many...)
		if n, want := len(f.failOver("b")), int(time.Hour/recheckEvery); n != want {
			t.Errorf("%d requests in an hour, want %d", n, want)
		}
	})
}

func TestAnApplicationThatFailsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := newFakeQueues(t, io.Discard, "http://b")
		go q.Run(t.Context(), func() {})
		if got := strings.Join(queuesAfter(q, time.Minute, "broken", "x"), ","); got != ",of x for us" {
			t.Errorf("got %q", got)
		}
	})
}

func TestTheResourceManagerIsAskedSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		q, f := newFakeQueues(t, &log, "http://b")
		go q.Run(t.Context(), func() {})
		var apps []string
		for i := range 1000 {
			apps = append(apps, fmt.Sprint(i))
		}
		queuesAfter(q, 10*time.Second, apps...)
		if n := len(f.failOver("a")); n < 10*maxAppsPerRound || n > 21*maxAppsPerRound {
			t.Errorf("%d requests in ten seconds", n)
		}
		queuesAfter(q, time.Hour, apps...)
		if n := len(f.failOver("b")); n < 30 || n > 70 {
			t.Errorf("%d requests in an hour of failure", n)
		}
		names := queuesAfter(q, 2*maxQueueGap, apps...)
		if n := strings.Count(strings.Join(names, ","), "of "); n != len(apps) || strings.Count(log.String(), "\n") != 2 {
			t.Errorf("after it is back, %d have queues, and the log is\n%s", n, &log)
		}
	})
}

func TestWhatIsNoActiveResourceManagerIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for urls, want := range map[string]string{
			"http://silent http://a http://b": "<nil>",
			"http://a":                        "http://a is a standby",
			"http://starting":                 `is not active, but "INITIALIZING"`,
			"http://other":                    "GET http://other/ws/v1/cluster/info: 404",
		} {
			q, _ := newFakeQueues(t, io.Discard, strings.Fields(urls)...)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			checked := q.Check(ctx)
			cancel()
			if _, asked := q.ask(t.Context(), "x", application{}); !strings.Contains(fmt.Sprint(checked), want) || (asked == nil) != (checked == nil) {
				t.Errorf("%s: got %v and %v, want %s", urls, checked, asked, want)
			}
		}
	})
}
