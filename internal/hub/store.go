package hub

import (
	"slices"
	"strings"
	"sync"
	"time"

	"jiffymon/metric"
)

const (
	// MaxNodes is the most nodes that a hub takes heartbeats from.
	MaxNodes  = 1 << 15
	maxApps   = 1 << 18
	maxShares = 1 << 20
	// maxFormerAgents is how many of a node's earlier agents are remembered.
	maxFormerAgents = 8
)

// limits bound the memory of a store.
type limits struct{ nodes, apps, shares int }

// A store holds each node's latest heartbeat, and running totals by application.
type store struct {
	staleAfter, forgetAfter time.Duration
	limits                  limits

	mu     sync.Mutex
	nodes  map[string]*node
	apps   map[metric.AppKey]*app
	shares int
	spare  []share // what the next heartbeat's shares are built in
}

func newStore(staleAfter, forgetAfter time.Duration) *store {
	return &store{
		staleAfter: staleAfter, forgetAfter: forgetAfter,
		limits: limits{MaxNodes, maxApps, maxShares},
		nodes:  map[string]*node{}, apps: map[metric.AppKey]*app{},
	}
}

type node struct {
	report *report
	agent  agent   // the one that holds the name
	former []agent // those that held it before, the latest last
	shares []share
	// stale says how the shares are counted in their applications.
	stale         bool
	conflictUntil time.Time
}

// An agent is one run of a sender, and the last heartbeat that was seen of it.
type agent struct {
	id  string
	seq uint64
}

// A report is what a heartbeat said of its node. Views share it, so it is
// replaced and never changed.
type report struct {
	metric.Node
	agentID           string
	received          time.Time
	apps, appsOmitted int

	windows [3]metric.Window // as many as an agent sends, to spare an allocation
}

// A share is the part of an application that is on one node.
type share struct {
	app   *app
	usage metric.Usage
}

type app struct {
	key         metric.AppKey
	queue, user string // the latest that any node gave
	tally       tally
}

// apply makes a checked heartbeat its node's latest, or refuses it. It keeps
// none of h's memory.
func (s *store) apply(h *metric.Heartbeat, now time.Time) *refusal {
	r := &report{Node: h.Node, received: now}
	r.Windows = append(r.windows[:0], h.Node.Windows...)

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
	if refused := s.admit(n, agent{h.AgentID, h.Seq}, now); refused != nil {
		return refused
	}
	s.replaceShares(n, h.Apps)
	r.Name, r.BootID, r.Kernel = n.report.Name, own(n.report.BootID, r.BootID), own(n.report.Kernel, r.Kernel)
	r.agentID, r.apps, r.appsOmitted = n.agent.id, len(n.shares), h.AppsOmitted+len(h.Apps)-len(n.shares)
	n.report = r
	return nil
}

// own returns text in memory of the store's own: held, if that is the same.
func own(held, text string) string {
	if held == text {
		return held
	}
	return strings.Clone(text)
}

// admit decides whether sender speaks for n. An agent that was never seen takes
// the name at once, as after a restart. If the one it replaced then goes on
// sending, there are two.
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
	if n.agent.id != "" {
		n.former = append(n.former, n.agent)
	}
	n.agent = agent{strings.Clone(sender.id), sender.seq}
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

// replaceShares leaves out the applications for which the store has no room.
// The new shares join before the old ones leave, so that an application that
// goes on is never dropped and made again.
func (s *store) replaceShares(n *node, apps []metric.App) {
	next := s.spare[:0]
	room := s.limits.shares - s.shares + len(n.shares)
	for i := range apps[:min(len(apps), room)] {
		if a := s.app(&apps[i]); a != nil {
			a.tally.change(joins, &apps[i].Metrics, false)
			next = append(next, share{a, apps[i].Metrics})
		}
	}
	s.dropShares(n)
	if cap(n.shares) > 4*len(next) {
		n.shares = nil // or room that the limit does not count would be held for ever
	}
	n.shares, n.stale = append(n.shares, next...), false
	s.shares, s.spare = s.shares+len(next), next
}

// app finds or adds an application. It returns nil if there is no room.
func (s *store) app(reported *metric.App) *app {
	key := reported.Key()
	a := s.apps[key]
	if a == nil {
		if len(s.apps) >= s.limits.apps {
			return nil
		}
		a = &app{key: metric.AppKey{
			Runtime: metric.Runtime(strings.Clone(string(key.Runtime))), Namespace: strings.Clone(key.Namespace), ID: strings.Clone(key.ID),
		}}
		s.apps[a.key] = a
	}
	// Nodes that asked before and after a move disagree, and would take turns.
	if a.queue == "" {
		a.queue = strings.Clone(reported.Queue)
	}
	if reported.User != "" {
		a.user = own(a.user, reported.User)
	}
	return a
}

func (s *store) dropShares(n *node) {
	for i := range n.shares {
		a := n.shares[i].app
		if a.tally.change(leaves, &n.shares[i].usage, n.stale); a.tally.shares == 0 {
			delete(s.apps, a.key)
		}
	}
	s.shares -= len(n.shares)
	clear(n.shares)
	n.shares = n.shares[:0]
}

// expire takes the figures of silent nodes out of the totals, and later the
// nodes out of the store.
func (s *store) expire(now time.Time) {
	for name, n := range s.nodes {
		switch silence := now.Sub(n.report.received); {
		case silence > s.staleAfter+s.forgetAfter:
			s.dropShares(n)
			delete(s.nodes, name)
		case silence > s.staleAfter && !n.stale:
			for i := range n.shares {
				share := &n.shares[i]
				share.app.tally.change(leaves, &share.usage, false)
				share.app.tally.change(joins, &share.usage, true)
			}
			expired := *n.report
			expired.Metrics, expired.Windows = metric.NodeCatalogue().Absent(metric.Stale), nil
			n.report, n.stale = &expired, true
		}
	}
}
