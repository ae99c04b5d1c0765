package hub

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/yarn"
	"jiffymon/metric"
)

const yarnReply = `{"apps":{"app":[{"id":"application_1_0001","user":"ada","name":"word\u001bcount","queue":"root.batch",
"state":"RUNNING","progress":5.0,"timeouts":{"timeout":[{"type":"LIFETIME"}]},"logAggregationStatus":null}]}}`

func managerAt(t *testing.T, url string) *yarn.Client {
	t.Helper()
	manager, err := yarn.NewResourceManager(url, yarn.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return manager
}

func TestTheActiveResourceManagerNamesApplications(t *testing.T) {
	standby := httptest.NewServer(http.RedirectHandler("/active", http.StatusTemporaryRedirect))
	defer standby.Close()
	active := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if q := r.URL.Query(); r.URL.Path != "/ws/v1/cluster/apps" || q.Get("user.name") != "hub" || !strings.Contains(q.Get("states"), "RUNNING") {
			t.Errorf("a request for %s", r.URL)
		}
		_, _ = w.Write([]byte(yarnReply))
	}))
	defer active.Close()

	r := startHub(t, Options{ResourceManagers: []ResourceManager{managerAt(t, standby.URL), managerAt(t, active.URL+"?user.name=hub")}})
	h := beat("a", 1, 1, running("application_1_0001", "", 1), running("application_1_0002", "", 0.5))
	for deadline := time.Now().Add(time.Minute); r.list("queues").names() != "root root.batch "; time.Sleep(50 * time.Millisecond) {
		if h.Seq++; r.post(h).Code != http.StatusNoContent || time.Now().After(deadline) {
			t.Fatalf("the queues are %q", r.list("queues").names())
		}
	}
	if got := r.list("apps?q=count").Apps; len(got) != 1 || got[0].Name != metric.Clean("word\x1bcount") || got[0].Queue != "root.batch" || got[0].User != "ada" {
		t.Errorf("got %+v", got)
	}
}

func TestNodesThatDisagreeOnAQueueDoNotMoveTheApplication(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startHub(t, Options{})
		for i, told := range []struct{ queue, want string }{{"", ""}, {"old", "old"}, {"new", "old"}, {"", "old"}} {
			r.send(beat(fmt.Sprint("node-", i), 1, 1, running("application_1_0001", told.queue, 1)))
			if apps := r.list("apps").Apps; len(apps) != 1 || apps[0].Queue != told.want {
				t.Errorf("after a node said %q: got %+v", told.queue, apps)
			}
		}
	})
}

func TestAMovedApplicationFollowsOnceNoNodeNamesItsOldQueue(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		a, b := beat("a", 1, 1), beat("b", 1, 1)
		for _, step := range []struct {
			node        *metric.Heartbeat
			queue, want string
		}{{a, "old", "old"}, {b, "old", "old"}, {a, "new", "old"}, {b, "new", "new"}, {a, "new", "new"}, {a, "old", "new"}} {
			step.node.Apps = []metric.App{running("application_1_0001", step.queue, 1)}
			if r.send(step.node); r.list("queues").names() != step.want {
				t.Errorf("after %s said %q, the queues are %q", step.node.Node.Name, step.queue, r.list("queues").names())
			}
		}
	})
}

func TestAnswersOfAResourceManagerWithNoApplications(t *testing.T) {
	for body, want := range map[string]string{
		`{"apps":null}`: "", `{"apps":{}}`: "", `{"apps":{"app":[]}}`: "",
		"<html>": "not a list", yarnReply[:100]: "not a list",
	} {
		if apps, err := parseYARNApps(strings.NewReader(body)); len(apps) > 0 || (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gives %v and %v, want %q", body, apps, err, want)
		}
	}
}

func TestASilentResourceManagerIsLoggedAndItsHandshakesDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		manager := managerAt(t, "https://localhost")
		h := New(Options{ResourceManagers: []ResourceManager{manager}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		open := metrictest.Silence(t, manager.HTTP.Transport.(*http.Transport))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		h.followYARN(ctx)
		if synctest.Wait(); open.Load() > 1 || strings.Count(log.String(), "no ResourceManager answers") != 1 {
			t.Errorf("%d connections are open, and the log is\n%s", open.Load(), &log)
		}
	})
}

func FuzzYARNApps(f *testing.F) {
	f.Add([]byte(yarnReply))
	f.Fuzz(func(t *testing.T, body []byte) {
		apps, _ := parseYARNApps(bytes.NewReader(body))
		for _, a := range apps {
			if !metric.Printable(a.name) || !metric.Printable(a.queue) || !metric.Printable(a.user) {
				t.Fatalf("%+q is not printable", a)
			}
		}
	})
}
