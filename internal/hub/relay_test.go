package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/publish"
)

// A steadyNode always has a fresh snapshot.
type steadyNode struct{ metric.Snapshot }

func (n *steadyNode) Latest() *metric.Snapshot {
	s := n.Snapshot
	s.Time = time.Now()
	return &s
}

func TestAHubPassesOnTheSnapshotOfARealSender(t *testing.T) {
	const token = "0123456789abcdef0123456789abcdef"
	r := startHub(t, Options{Tokens: func() []string { return []string{token} }})
	r.header.Set("Authorization", "Bearer "+token)
	server := httptest.NewServer(r.handler)
	t.Cleanup(server.Close)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)

	// A receiver's URL may have a query of its own.
	suffixes := map[string]string{"plain": "", "a b&c=d": "/api/v1/heartbeat?node=other&key=1", "third": "/api/v1/heartbeat#part"}
	for name, suffix := range suffixes {
		node := &steadyNode{*metrictest.Busy(3)}
		node.Node.Name, node.Processes = name, []metric.BusyProcess{{Name: "private"}}
		sender := must(publish.NewHeartbeatSender(node, publish.HeartbeatOptions{
			URLs: []string{server.URL + suffix}, Interval: 100 * time.Millisecond, Token: func() string { return token },
		}))
		running.Go(func() { sender.Run(t.Context()) })
	}
	nodetest.WaitFor(t, "the hub knows the nodes", func() bool { return r.list("nodes").Total == len(suffixes) })

	for name := range suffixes {
		request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/api/v1/containers?node="+url.QueryEscape(name), nil))
		request.Header = r.header
		response, err := server.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body := must(io.ReadAll(response.Body))
		response.Body.Close()
		var s metric.Snapshot
		if err := json.Unmarshal(body, &s); err != nil || s.Node.Name != name || len(s.Containers) != 3 || s.Processes != nil {
			t.Errorf("%s: got %s, %.200s", name, response.Status, body)
		} else if got, want := s.Containers[1].Metrics.CPUSeconds, metrictest.Busy(3).Containers[1].Metrics.CPUSeconds; got != want {
			t.Errorf("%s: got %v CPU seconds, want %v", name, got, want)
		}
	}

	r.header.Del("Authorization")
	r.wantRefusal(r.do(http.MethodGet, "/api/v1/containers?node=plain", ""), unauthenticated, "")
	r.wantRefusal(r.do(http.MethodPost, "/api/v1/containers?node=plain", snapshotOf("plain")), unauthenticated, "")
}

func snapshotOf(node string) string { return fmt.Sprintf(`{"version":1,"node":{"name":%q}}`, node) }

// look asks for a node's containers, and returns once the request waits.
func (r *rig) look(node string) <-chan *httptest.ResponseRecorder {
	answer := make(chan *httptest.ResponseRecorder, 1)
	go func() { answer <- r.do(http.MethodGet, "/api/v1/containers?node="+node, "") }()
	synctest.Wait()
	return answer
}

func (r *rig) wantsSnapshot(h *metric.Heartbeat) bool {
	h.Seq++
	return r.post(h).Header().Get(metric.WantsSnapshotHeader) != ""
}

func TestAHubAsksForASnapshotOnlyWhileSomeoneWaitsAndOnceForAll(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		a, b := beat("a", 1, 1), beat("b", 1, 1)
		r.send(a, b)
		first, second := r.look("a"), r.look("a")
		if !r.wantsSnapshot(a) || r.wantsSnapshot(b) {
			t.Error("want a to be asked, and not b")
		}
		for _, wrong := range []string{"<html>", "[]", "{}", snapshotOf("b")} {
			r.wantRefusal(r.do(http.MethodPost, "/api/v1/containers?node=a", wrong), malformed, "snapshot")
		}
		r.do(http.MethodPost, "/api/v1/containers?node=a", snapshotOf("a"))
		for _, w := range []*httptest.ResponseRecorder{<-first, <-second} {
			if w.Code != http.StatusOK || w.Body.String() != snapshotOf("a") {
				t.Errorf("got %d %s", w.Code, w.Body)
			}
		}
		if r.wantsSnapshot(a) || r.relayedOut.Load() != 0 {
			t.Errorf("it still asks, or counts %d bytes on their way", r.relayedOut.Load())
		}
	})
}

func TestAHubSaysWhyItHasNoSnapshotOfANode(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		a := beat("a", 1, 1)
		r.send(a)
		r.wantRefusal(<-r.look(""), malformed, "want the parameter node")
		r.wantRefusal(<-r.look("b"), unknownNode, `no node "b"`)

		r.do(http.MethodPost, "/api/v1/containers?node=a", snapshotOf("a")) // nobody asked, so it is not kept
		r.wantRefusal(<-r.look("a"), silent, "has not sent its containers")
		if r.wantsSnapshot(a) {
			t.Error("it asks for a reader that has left")
		}

		r.pass(staleAfter + time.Second)
		r.wantRefusal(<-r.look("a"), silent, "stopped sending heartbeats")
	})
}

func TestARequestThatEndsEarlyIsNoEmptySuccess(t *testing.T) {
	withHub(t, Options{}, func(r *rig) {
		r.send(beat("a", 1, 1))
		ctx, cancel := context.WithCancel(r.t.Context())
		cancel()
		w := httptest.NewRecorder()
		r.handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/api/v1/containers?node=a", nil))
		r.wantRefusal(w, silent, "cancelled")
	})
}
