package procfs

// A SavedTree lets a tree's counters continue in another process during the
// same boot. Keep it as JSON or gob; its fields are not for use.
type SavedTree struct {
	Root    savedMember   `json:"root"`
	Members []savedMember `json:"members"`
	Total   tally         `json:"total"`
	User    uint64        `json:"user"`
	Escaped uint64        `json:"escaped,omitzero"`
}

type savedMember struct {
	PID     int    `json:"pid"`
	Start   uint64 `json:"start"`
	Parent  int    `json:"parent,omitzero"`
	Own     tally  `json:"own,omitzero"`
	Reaped  tally  `json:"reaped,omitzero"`
	Prepaid tally  `json:"prepaid,omitzero"` // account.deferred; gob stores the name of the field
}

// Before reports whether s is certainly an earlier state of its tree than other.
func (s *SavedTree) Before(other *SavedTree) bool { return s.Total[cpuTime] < other.Total[cpuTime] }

// Save returns the tree's state, or nil before it has found a root.
func (t *Tree) Save() *SavedTree {
	if t.root == nil {
		return t.saved // if it is yet to be resumed
	}
	saved := &SavedTree{Root: savedMember{PID: t.root.process.pid, Start: t.root.start}, Total: t.total, User: t.user, Escaped: t.escaped}
	saved.Members = make([]savedMember, 0, len(t.members))
	byReaper := map[*member]tally{}
	for _, d := range t.deductions {
		if reaper := d.parent.survivor(); reaper != nil {
			d.amount.add(byReaper[reaper])
			byReaper[reaper] = d.amount
		}
	}
	for _, m := range t.members {
		s := savedMember{PID: m.process.pid, Start: m.start, Own: m.own, Reaped: m.reaped, Prepaid: m.deferred}
		s.Prepaid.add(byReaper[m])
		if parent := m.parent.survivor(); parent != nil {
			s.Parent = parent.process.pid
		}
		saved.Members = append(saved.Members, s)
	}
	return saved
}

// survivor returns m or its nearest ancestor that has not departed, or nil.
func (m *member) survivor() *member {
	for m != nil && m.gone {
		m = m.parent
	}
	return m
}

// RestoreTree returns a tree that continues a saved one at the next update. It counts
// what its members used in between, as far as /proc still shows that.
func (t *Tracker) RestoreTree(saved *SavedTree) *Tree {
	tree := t.NewTree()
	tree.missedExits, tree.escaped = true, saved.Escaped
	tree.saved, tree.total, tree.user = saved, saved.Total, min(saved.User, saved.Total[cpuTime])
	return tree
}

// resume restores the saved members. Those that no longer exist depart in the usual way.
func (t *Tree) resume() {
	saved := t.saved
	t.saved = nil
	t.root = &member{process: &process{pid: saved.Root.PID}, start: saved.Root.Start, gone: true}
	byPID := map[int]*member{}
	for _, s := range saved.Members {
		p := t.tracker.processes[s.PID]
		present := p != nil && p.known && p.lineage.start == s.Start && byPID[s.PID] == nil
		if !present {
			p = &process{pid: s.PID}
		}
		m := t.join(p)
		m.gone, m.parent = !present, byPID[s.Parent]
		m.account = account{own: s.Own, reaped: s.Reaped, deferred: s.Prepaid}
		if byPID[s.PID] = m; present && s.PID == saved.Root.PID && s.Start == saved.Root.Start {
			t.root = m
		}
	}
}
