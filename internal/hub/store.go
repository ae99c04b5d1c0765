package hub

import (
	"crypto/sha256"
	"slices"
	"strings"
	"sync"
	"time"

	"jiffymon/metric"
)

// limits bound the memory of a store.
type limits struct{ nodes, apps, tallies, shares, nameBytes int }

// A store holds each node's latest heartbeat, and running totals by application.
type store struct {
	staleAfter, forgetAfter time.Duration
	limits                  limits

	mu      sync.Mutex
	nodes   map[string]*node
	apps    map[metric.AppKey]*app
	queues  queueSet
	scratch []share // reused to build each heartbeat's shares

	tallies, shares, nameBytes int // current use of the limits
}

func newStore(staleAfter, forgetAfter time.Duration) *store {
	return &store{
		staleAfter: staleAfter, forgetAfter: forgetAfter,
		limits: limits{MaxNodes, maxApps, maxTallies, maxShares, maxNameBytes},
		nodes:  map[string]*node{}, apps: map[metric.AppKey]*app{}, queues: queueSet{},
	}
}

type node struct {
	report        *report
	agent         agent   // the agent that reports for this node
	former        []agent // earlier agents, the latest last
	shares        []share
	stale         bool
	conflictUntil time.Time
}

// An agent is one run of a sender, and the last heartbeat that was seen of it.
type agent struct {
	id  [sha256.Size]byte // of its agent_id, which may be long
	seq uint64
}

// A report is what a heartbeat said of its node. Views share it, so it is
// replaced and never changed.
type report struct {
	metric.Node
	agentID           string
	received          time.Time
	apps, appsOmitted int

	windows [3]metric.Window // as many as an agent sends, to save an allocation
}

// apply makes a checked heartbeat its node's latest, or refuses it. It keeps
// none of h's memory.
func (s *store) apply(h *metric.Heartbeat, now time.Time) *refusal {
	r := &report{Node: h.Node, received: now}
	r.Windows = append(r.windows[:0], h.Node.Windows...)

	sender := agent{sha256.Sum256([]byte(h.AgentID)), h.Seq}

	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.nodes[h.Node.Name]
	if n == nil {
		if len(s.nodes) >= s.limits.nodes {
			return refuse(full, "the hub has its limit of %d nodes", s.limits.nodes)
		}
		n = &node{report: &report{Node: metric.Node{Name: strings.Clone(h.Node.Name)}}}
		s.nodes[n.report.Name] = n
	}
	if refused := s.admit(n, sender, now); refused != nil {
		return refused
	}
	s.replaceShares(n, h.Apps)
	r.Name, r.BootID, r.Kernel = n.report.Name, cloneIfChanged(n.report.BootID, r.BootID), cloneIfChanged(n.report.Kernel, r.Kernel)
	r.agentID, r.apps, r.appsOmitted = cloneIfChanged(n.report.agentID, h.AgentID), len(n.shares), h.AppsOmitted+len(h.Apps)-len(n.shares)
	n.report, n.stale = r, false
	return nil
}

// cloneIfChanged copies text out of the decoder's buffer, or reuses held if they are equal.
func cloneIfChanged(held, text string) string {
	if held == text {
		return held
	}
	return strings.Clone(text)
}

// admit decides whether sender may report for n. A new agent takes over at once, as
// after a restart. If the replaced agent keeps sending, the node has a conflict.
func (s *store) admit(n *node, sender agent, now time.Time) *refusal {
	if sender.id == n.agent.id {
		return n.agent.advance(sender.seq)
	}
	if i := slices.IndexFunc(n.former, func(a agent) bool { return a.id == sender.id }); i >= 0 {
		if refused := n.former[i].advance(sender.seq); refused != nil {
			return refused
		}
		if now.Sub(n.report.received) <= s.staleAfter {
			n.conflictUntil = now.Add(s.staleAfter)
			return refuse(conflict, "another agent also reports as the node %.80q", n.report.Name)
		}
		n.former, n.conflictUntil = slices.Delete(n.former, i, i+1), time.Time{}
	}
	if len(n.former) == maxFormerAgents {
		n.former = slices.Delete(n.former, 0, 1)
	}
	if n.agent.seq != 0 {
		n.former = append(n.former, n.agent)
	}
	n.agent = sender
	return nil
}

func (a *agent) advance(seq uint64) *refusal {
	switch {
	case seq == a.seq:
		return refuse(replayed, "heartbeat %d is a replay: it has been received before", seq)
	case seq < a.seq:
		return refuse(outOfOrder, "heartbeat %d is out of order: %d has been received", seq, a.seq)
	}
	a.seq = seq
	return nil
}

// expire takes the figures of silent nodes out of the totals, and later the
// nodes out of the store.
func (s *store) expire(now time.Time) {
	for name, n := range s.nodes {
		switch silence := now.Sub(n.report.received); {
		case silence > s.staleAfter+s.forgetAfter:
			s.replaceShares(n, nil)
			delete(s.nodes, name)
		case silence > s.staleAfter && !n.stale:
			for i := range n.shares {
				share := &n.shares[i]
				share.app.change(leaves, share)
				share.stale = true
				share.app.change(joins, share)
			}
			expired := *n.report
			figures := metric.NodeCatalogue()
			if expired.Metrics.GPUs == metric.Absent(metric.Unsupported) {
				figures, _ = figures.SplitGPU()
			}
			expired.Metrics, expired.Windows = figures.Absent(metric.Stale), nil
			n.report, n.stale = &expired, true
		}
	}
}

// nodesOf returns the names of an application's nodes, in order.
func (s *store) nodesOf(key metric.AppKey) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, a := []string{}, s.apps[key]
	for name, n := range s.nodes {
		for i := 0; a != nil && i < len(n.shares); i++ {
			if n.shares[i].app == a {
				found = append(found, name)
			}
		}
	}
	slices.Sort(found)
	return found
}
