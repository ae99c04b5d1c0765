package top

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// A Feed gives top its figures: a [Local], a [Remote] or a [Replay].
type Feed interface {
	// next waits until there is something new for q, or until ctx ends. It is
	// never called concurrently.
	next(ctx context.Context, q query) (*frame, error)
}

// A query is the part of top's state that a feed may need.
type query struct {
	once bool   // only one frame is wanted, so it must have rates and should have every row
	open string // id of the container whose processes are wanted

	// A hub sorts and filters for us.
	order    order
	filter   string
	grouping grouping
	queue    queueName
	node     string // the hub's node whose containers are wanted

	playback playback // for a replay
}

// A frame is what top shows at one time.
type frame struct {
	title, subtitle, note string
	alert                 string    // printable
	awaited               string    // what must come before there are rows
	time                  time.Time // when the figures were taken
	expires               time.Time // by our clock
	summary               func(width int) []line
	rows, apps, queues    *sheet // only a hub has queues
	hasRates              bool   // of disks and networks
	cluster               bool   // the rows are a hub's nodes

	past *moment // nil for live figures

	open         string // the container that the processes belong to
	processes    []Process
	processesErr error

	// expired returns the same rows with every figure stale.
	expired func() *frame
}

func nodeFrame(s *metric.Snapshot, rates rates) *frame {
	f := &frame{
		title: s.Node.Name, subtitle: plural(len(s.Containers), "container"), time: s.Time,
		summary: func(width int) []line { return nodeSummary(s, width) },
		expired: func() *frame { return nodeFrame(s.Expired(), rates) },
		rows:    containerSheet(s, rates), hasRates: rates.known(), alert: recentKills(s),
	}
	if omitted, _ := s.Node.Metrics.ContainersOmitted.Float(); omitted > 0 {
		f.note = fmt.Sprintf("%.0f more containers are over the agent's limit, and not measured", omitted)
	}
	f.apps = f.rows.byApp()
	return f
}

// recentKills names the containers that lost a process, the latest first. They may have no row any more.
func recentKills(s *metric.Snapshot) string {
	const most = 3
	var names []string
	for _, k := range slices.SortedFunc(slices.Values(s.OOMKills), func(a, b metric.OOMKill) int { return b.Time.Compare(a.Time) }) {
		id := metric.Identity{ID: k.ID, Runtime: k.Runtime, Name: k.Name, App: k.App}
		if name := table.Printable(id.DisplayName()); !slices.Contains(names, name) {
			names = append(names, name)
		}
		if len(names) > most {
			names[most] = "and more"
			break
		}
	}
	if names == nil {
		return ""
	}
	return "OOM kills in the last 15 minutes: " + strings.Join(names, ", ")
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// A ProcessLister reads the processes of one container, over and over.
type ProcessLister interface {
	Processes() ([]Process, error)
	Close()
}

// Local is the [Feed] of a monitor in this process. It must be closed.
type Local struct {
	Snapshots <-chan *metric.Snapshot
	Inspect   func(*metric.Identity) ProcessLister
	Note      string // shown above the rows

	snapshot *metric.Snapshot
	counters counterLog
	open     string
	lister   ProcessLister
}

// Close closes the lister of the container that is open.
func (l *Local) Close() {
	if l.lister != nil {
		l.lister.Close()
	}
	l.lister = nil
}

func (l *Local) next(ctx context.Context, q query) (*frame, error) {
	opened := q.open != l.open && q.open != ""
	if q.open != l.open {
		l.Close()
		l.open = q.open
	}
	// A container that has just been opened need not wait for the next tick.
	for waiting := !opened; waiting; waiting = q.once && l.snapshot.Seq == 1 {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case s, running := <-l.Snapshots:
			if !running {
				return nil, context.Canceled
			}
			l.snapshot = s
		}
	}
	s := l.snapshot
	f := nodeFrame(s, l.counters.add(s))
	f.expires, f.note = s.Time.Add(s.MaxAge()), cmp.Or(f.note, l.Note)
	if i := slices.IndexFunc(s.Containers, func(c metric.Container) bool { return c.ID == q.open }); i >= 0 {
		f.open = q.open
		f.processes, f.processesErr = l.processes(ctx, &s.Containers[i])
	}
	return f, nil
}

// processes lists a container's processes. A read can hang in the kernel, so it
// gives up when ctx ends, and the keys go on working.
func (l *Local) processes(ctx context.Context, c *metric.Container) ([]Process, error) {
	if c.Metrics.CPUSeconds == metric.Absent(metric.Gone) {
		return nil, errors.New("the container has ended") // and its pid may be another's
	}
	if l.lister == nil {
		l.lister = l.Inspect(&c.Identity)
	}
	var processes []Process
	var err error
	lister := l.lister
	read, done := context.WithCancel(context.Background())
	go func() {
		defer done()
		processes, err = lister.Processes()
	}()
	select {
	case <-read.Done():
		return processes, err
	case <-ctx.Done():
		l.lister = nil
		context.AfterFunc(read, lister.Close)
		return nil, ctx.Err()
	}
}
