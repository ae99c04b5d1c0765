package top

import (
	"context"
	"errors"
	"fmt"
	"time"

	"jiffymon/internal/task"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// A Past is a node's history. Each method looks to one side of a time.
type Past interface {
	// Snapshot returns the nearest one, or nil.
	Snapshot(ctx context.Context, at time.Time, later bool) (*metric.Snapshot, error)
	// Findings returns the nearest ones, if any, and a time at which they show.
	Findings(ctx context.Context, from time.Time, later bool) (time.Time, []metric.Finding, error)
}

// Replay is the [Feed] of a node's history. It starts paused.
type Replay struct {
	Past  Past
	Start time.Time // zero for the beginning

	snapshot *metric.Snapshot
	counters counterLog
	text     string
	done     query // the last that was answered
}

// A playback is where the user wants to be.
type playback struct {
	playing bool
	seek    seek
}

// A seek asks for the snapshot or the finding that is nearest to a time on one side.
type seek struct {
	serial         int // tells it from an earlier one that is the same
	from           time.Time
	later, finding bool
}

func replayKeys() [][2]string {
	return [][2]string{
		{"space", "Play or pause."},
		{"t T", "Step one snapshot forwards or back."},
		{"] [ } {", "Jump a minute forwards or back, or an hour."},
		{"n N", "Go to the next finding, or the one before."},
	}
}

// press reports whether a key is one that moves through time.
func (p *playback) press(key rune, now time.Time) bool {
	by, moves := map[rune]time.Duration{'t': 1, 'T': -1, 'n': 1, 'N': -1, ']': time.Minute, '[': -time.Minute, '}': time.Hour, '{': -time.Hour}[key]
	switch {
	case key == ' ':
		p.playing = !p.playing
	case moves:
		*p = playback{seek: seek{p.seek.serial + 1, now.Add(by), by > 0, key == 'n' || key == 'N'}}
	}
	return moves || key == ' '
}

// A moment is what a frame of the past has beside its figures.
type moment struct {
	maxAge   time.Duration
	byMinute bool
	text     string // a finding, or why top did not move
}

func (m *moment) stamp(at time.Time, playing bool) line {
	state := "PAUSED "
	if playing {
		state = "PLAYING "
	}
	if m.byMinute {
		state += "a minute's means to "
	}
	return line{{state, warning}, {at.Local().Format(time.DateTime), strong}}
}

func (m *moment) lines(problem error, width int) (lines []line) {
	text := m.text
	if problem != nil {
		text = problem.Error()
	}
	for _, part := range table.Wrap(text, width) {
		lines = append(lines, line{{part, warning}})
	}
	return lines
}

func (r *Replay) next(ctx context.Context, q query) (*frame, error) {
	var err error
	switch {
	case r.snapshot == nil:
		err = r.begin(ctx, q.once)
	case q.playback.seek != r.done.playback.seek:
		err = r.move(ctx, q.playback.seek)
	case q.open != r.done.open:
	case q.playback.playing:
		if !task.Sleep(ctx, min(time.Duration(r.snapshot.IntervalSeconds*float64(time.Second)), time.Second)) {
			return nil, ctx.Err()
		}
		err = r.move(ctx, seek{from: r.snapshot.Time.Add(1), later: true})
	default:
		<-ctx.Done()
	}
	var rates rates
	if err == nil && r.snapshot != nil && (!q.once || q.order.byRate()) {
		rates = r.rates(ctx, q.playback.seek != r.done.playback.seek)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if r.done = q; err != nil {
		return nil, err
	}
	s := r.snapshot
	f := nodeFrame(s, rates)
	f.open, f.past = q.open, &moment{s.MaxAge(), s.IntervalSeconds >= time.Minute.Seconds(), r.text}
	for _, p := range s.Processes {
		if p.Container == q.open {
			f.processes = append(f.processes, Process{PID: p.PID, Name: p.Name, CPUPercent: p.CPUPercent, RSSBytes: p.RSSBytes})
		}
	}
	if f.processes == nil {
		f.processesErr = errors.New("the history has only the node's busiest, and none of those is in this container")
	}
	return f, nil
}

// rates looks up an earlier snapshot if the ones that were shown give no rates.
func (r *Replay) rates(ctx context.Context, jumped bool) rates {
	s := r.snapshot
	if jumped {
		r.counters = nil
	}
	if rates := r.counters.add(s); rates.known() {
		return rates
	}
	back := time.Duration((float64(ticksPerReading(s)) - 0.5) * s.IntervalSeconds * float64(time.Second))
	earlier, err := r.Past.Snapshot(ctx, s.Time.Add(-back), false)
	if err != nil || earlier == nil || s.Time.Sub(earlier.Time) > back+s.MaxAge() {
		return rates{} // the other figures are still of use
	}
	r.counters = nil
	r.counters.add(earlier)
	return r.counters.add(s)
}

// begin opens the snapshot that was current at the start. A view goes to the nearest if
// there is none, but a single table must not be taken for that time's.
func (r *Replay) begin(ctx context.Context, once bool) error {
	for _, later := range []bool{false, true} {
		s, err := r.Past.Snapshot(ctx, r.Start, later)
		if err != nil {
			return err
		}
		if s != nil && (r.snapshot == nil || s.Time.Sub(r.Start) < r.Start.Sub(r.snapshot.Time)) {
			r.snapshot = s
		}
		if r.snapshot != nil && (r.Start.IsZero() || r.Start.Sub(r.snapshot.Time).Abs() <= r.snapshot.MaxAge()+flushDelay) {
			return nil
		}
	}
	if r.snapshot == nil {
		return errors.New("the history is empty: an agent writes it every five seconds")
	}
	r.text = fmt.Sprintf("the history has nothing of %s: the nearest is %s", r.Start.Local().Format(time.DateTime), r.snapshot.Time.Local().Format(time.DateTime))
	if once {
		return errors.New(r.text)
	}
	return nil
}

// flushDelay is how far the history of a running agent is behind.
const flushDelay = 5 * time.Second

func (r *Replay) move(ctx context.Context, to seek) error {
	text := ""
	if to.finding {
		at, findings, err := r.Past.Findings(ctx, to.from, to.later)
		if err != nil {
			return err
		} else if findings == nil {
			r.text = "There is no further finding in that direction."
			return nil
		}
		// The snapshot is at or past the findings, so the next search does not find them again.
		to.from, text = at, findings[0].Text
		if len(findings) > 1 {
			text += fmt.Sprintf(" (And %d more: see jiffymon why.)", len(findings)-1)
		}
	}
	s, err := r.Past.Snapshot(ctx, to.from, to.later)
	if s == nil && err == nil {
		s, err = r.Past.Snapshot(ctx, to.from, !to.later)
		if text = "The history starts here."; to.later {
			text = "The history ends here."
		}
	}
	if s != nil {
		if gap := s.Time.Sub(to.from).Abs(); text == "" && gap > s.MaxAge() {
			text = fmt.Sprintf("Skipped %v in which nothing was recorded.", gap.Round(time.Second))
		}
		r.snapshot, r.text = s, text
	}
	return err
}
