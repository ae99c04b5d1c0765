package collect

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// A Runner runs one collector. Its methods are for the sampling loop.
type Runner interface {
	// Collect starts the reads that are due, and has the collector set its figures
	// from the latest results.
	Collect(t *Tick) Health
	Close()
}

// Health is the state of a collector at one tick.
type Health struct {
	Name string
	// Failing counts the readings that are missing through a fault, and Reason is
	// that of one of them. A file or process that is merely absent is no fault.
	Failing int
	Reason  metric.Reason
	Stuck   int // reads that hang
}

// PerContainer returns the Runner of a [ContainerCollector].
func PerContainer[R any](spec Spec, collector ContainerCollector[R]) Runner {
	return &runner[R]{
		spec: spec, collector: collector, subjects: map[*Container]*subject[R]{},
		list: func(t *Tick) []*Container { return t.Containers },
	}
}

// PerNode returns the Runner of a [NodeCollector].
func PerNode[R any](spec Spec, collector NodeCollector[R]) Runner {
	node := []*Container{{}}
	return &runner[R]{
		spec: spec, collector: wholeNode[R]{collector}, subjects: map[*Container]*subject[R]{},
		list: func(*Tick) []*Container { return node },
	}
}

// wholeNode lets the node take the place of a single container.
type wholeNode[R any] struct{ node NodeCollector[R] }

func (w wholeNode[R]) Plan(t *Tick, _ *Container, last R) Read[R] { return w.node.Plan(t, last) }
func (w wholeNode[R]) Add(t *Tick, _ *Container, r Reading[R])    { w.node.Add(t, r) }

type runner[R any] struct {
	spec      Spec
	collector ContainerCollector[R]
	list      func(*Tick) []*Container
	subjects  map[*Container]*subject[R]
	sweeper   kernel.Sweeper[struct{}]
}

// A subject is the state of the reads of one container, or of the node.
type subject[R any] struct {
	reading  Reading[R]
	state    subjectState
	deadline time.Time // of the read that is under way

	// The rest is for the sweeper's worker.
	kernel.Gate
	read   Read[R] // nil once it has returned
	result Reading[R]
}

type subjectState uint8

const (
	planNow      subjectState = iota // it is planned at every tick
	planOnTurn                       // it has been read, and waits for its turn
	underWay                         // its read has outlasted a tick, but not its deadline
	pastDeadline                     // its read hangs
)

func (r *runner[R]) read(t *Tick) {
	var due []*subject[R]
	for _, c := range r.list(t) {
		c.seq = t.Seq
		s := r.subjects[c]
		if s == nil {
			s = &subject[R]{reading: Reading[R]{status: metric.Absent(metric.WarmingUp)}}
			r.subjects[c] = s
		}
		if s.state == underWay || s.state == pastDeadline {
			s.poll()
		}
		if s.state != planNow && (s.state != planOnTurn || !t.Turn(r.spec.Every, c.Slot)) {
			continue
		}
		s.read = r.collector.Plan(t, c, s.result.Value)
		if s.read == nil {
			s.state, s.reading = planNow, Reading[R]{s.result.Value, metric.Absent(metric.Unsupported)}
			continue
		}
		s.deadline = time.Now().Add(r.spec.Timeout)
		due = append(due, s)
	}
	maps.DeleteFunc(r.subjects, func(c *Container, s *subject[R]) bool {
		if c.seq != t.Seq {
			r.retire(s)
		}
		return c.seq != t.Seq
	})

	r.sweeper.Timeout = t.Timeout
	kernel.Sweep(&r.sweeper, due, func(s *subject[R], _ *struct{}) {
		value, err := s.read()
		s.read, s.result = nil, Reading[R]{value, statusOf(err)}
	})
	for _, s := range due {
		s.state = underWay
		s.poll()
	}
}

// poll takes the result of a read that was started, if it has come in time.
func (s *subject[R]) poll() {
	switch {
	case s.Busy() && time.Now().Before(s.deadline):
	case s.Busy():
		s.state, s.reading.status = pastDeadline, metric.Absent(metric.Stale)
	case s.state == pastDeadline || s.read != nil: // it came too late, or too many hang for it to start
		s.state, s.reading.status = planNow, metric.Absent(metric.Stale)
	case s.result.status == metric.Absent(metric.Gone): // the next tick tries another process
		s.state, s.reading = planNow, s.result
	default:
		s.state, s.reading = planOnTurn, s.result
	}
}

// statusOf tells a file that a process lacks from one that went with its process.
func statusOf(err error) metric.Value {
	if err == nil {
		return metric.Flag(true)
	}
	if missing, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Dir(missing.Path)); errors.Is(err, fs.ErrNotExist) {
			return metric.Absent(metric.Gone)
		}
	}
	return metric.Absent(kernel.Reason(err))
}

func (r *runner[R]) Collect(t *Tick) Health {
	r.read(t)
	health := Health{Name: r.spec.Name, Stuck: r.sweeper.Stuck()}
	for _, c := range r.list(t) {
		s := r.subjects[c]
		r.collector.Add(t, c, s.reading)
		if s.state == underWay && s.Busy() { // it is only slow
			health.Stuck--
		}
		if reason, _ := s.reading.Missing(); reason == metric.Denied || reason == metric.Malformed || reason == metric.Stale {
			health.Failing, health.Reason = health.Failing+1, reason
		}
	}
	return health
}

func (r *runner[R]) Close() {
	for _, s := range r.subjects {
		r.retire(s)
	}
	clear(r.subjects)
}

// retire closes a subject's last reading, once no read of it is under way.
func (r *runner[R]) retire(s *subject[R]) {
	r.sweeper.Retire(s, func() {
		if closer, ok := any(s.result.Value).(interface{ Close() }); ok {
			closer.Close()
		}
	})
}
