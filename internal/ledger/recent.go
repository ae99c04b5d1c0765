package ledger

import "time"

const (
	// recentAge is the least time for which a record counts as recent.
	recentAge = time.Minute
	// maxRecent shortens that time under a flood. It is twice the containers that a
	// monitor can hold.
	maxRecent = 100_000
)

// recent marks where the records begin that [Ledger.Recover] gives the next agent.
type recent struct {
	since uint64    // stored with each checkpoint
	next  uint64    // the value of since once the records before this seq are old enough
	moved time.Time // when next was set
}

func (r *recent) advance(seq uint64) { *r = recent{r.next, seq, time.Now()} }
