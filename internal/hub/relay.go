package hub

import (
	"bytes"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"jiffymon/internal/respond"
	"jiffymon/metric"
)

// This file gets a node's snapshot for someone who looks at that node. The hub never dials
// an agent. It asks in its answer to the next heartbeat, and the agent posts the snapshot.

const (
	// maxRelayed is how many requests may wait for a snapshot in the same moment.
	maxRelayed = 16
	// relayTimeout is within that of top and of the page, and more than two heartbeats.
	relayTimeout = 8 * time.Second
	// relayedBytes bounds the snapshots that are on their way in, and as much again on their way out.
	relayedBytes = 2 * metric.MaxRelayedBytes
)

// relays holds the requests that wait, by node.
type relays struct {
	mu      sync.Mutex
	waiting map[string]*relay
}

type relay struct {
	readers  int
	arrived  chan struct{}
	snapshot []byte
}

func (rs *relays) wanted(node string) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.waiting[node] != nil
}

// await returns a node's relay, and the function that gives it up.
func (rs *relays) await(node string) (r *relay, leave func()) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r = rs.waiting[node]; r == nil {
		r = &relay{arrived: make(chan struct{})}
		rs.waiting[node] = r
	}
	r.readers++
	return r, func() {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		if r.readers--; r.readers == 0 && rs.waiting[node] == r {
			delete(rs.waiting, node)
		}
	}
}

func (rs *relays) deliver(node string, snapshot []byte) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.waiting[node]; r != nil {
		r.snapshot = bytes.Clone(snapshot)
		close(r.arrived)
		delete(rs.waiting, node)
	}
}

func (h *Hub) serveContainers(w http.ResponseWriter, request *http.Request) *refusal {
	name := request.URL.Query().Get("node")
	switch n := h.view.Load().byName[name]; {
	case name == "":
		return refuse(malformed, "want the parameter node")
	case n == nil:
		return refuse(unknownNode, "the hub knows no node %.80q", name)
	case n.stale:
		return refuse(silent, "the node has stopped sending heartbeats")
	}
	r, leave := h.relays.await(name)
	defer leave()
	select {
	case <-r.arrived:
	case <-request.Context().Done():
		return refuse(silent, "the request was cancelled") // the client may still listen, and must not get an empty 200
	case <-time.After(relayTimeout):
		return refuse(silent, "the node's agent has not sent its containers: it has a --web-config-file, is an older release, has too many, or sends heartbeats too seldom")
	}
	defer h.relayedOut.Add(-int64(len(r.snapshot)))
	if h.relayedOut.Add(int64(len(r.snapshot))) > relayedBytes {
		return refuse(busy, "too many large answers in flight: the limit is %d MiB", relayedBytes>>20)
	}
	respond.SetHeaders(w, "application/json")
	_, _ = w.Write(r.snapshot) // fails only if the client has left
	return nil
}

func (h *Hub) receiveContainers(w http.ResponseWriter, r *http.Request) *refusal {
	node := r.URL.Query().Get("node")
	if refused := h.mayReportFor(r, node); refused != nil {
		return refused
	}
	return h.relayedBodies.read(w, r, func(body []byte) *refusal {
		var head struct{ Node struct{ Name string } }
		if json.Unmarshal(body, &head) != nil || node == "" || head.Node.Name != node {
			return refuse(malformed, "the body is not a snapshot of the node %.80q", node)
		}
		h.relays.deliver(node, body)
		w.WriteHeader(http.StatusNoContent)
		return nil
	})
}
