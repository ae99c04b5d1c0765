package collect

import (
	"cmp"
	"maps"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

// A Runner runs one collector. Its methods are for the sampling loop.
type Runner interface {
	// Collect does the reads that are due, waits for each until its deadline, and
	// has the collector set its figures.
	Collect(t *Tick) Health
	Close()
}

// Health is the state of a collector at one tick.
type Health struct {
	Name string
	// Failing counts the readings that are missing through a fault, and Reason is
	// that of the first. A file or process that is merely absent is no fault.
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
	reading Reading[R]
	waiting bool // for its turn; otherwise it is planned at every tick

	// The rest is for the sweeper's worker.
	kernel.Gate
	read  Read[R]
	value R
	err   error
}

func (r *runner[R]) read(t *Tick) {
	var due []*subject[R]
	for _, c := range r.list(t) {
		s := r.subjects[c]
		if c.seq = t.Seq; s == nil {
			s = new(subject[R])
			r.subjects[c] = s
		}
		if s.Busy() || s.waiting && !t.Turn(r.spec.Every, c.Slot) {
			continue
		}
		if s.read, s.waiting = r.collector.Plan(t, c, s.value), false; s.read != nil {
			due = append(due, s)
		} else {
			s.reading = Reading[R]{s.value, metric.Absent(metric.Unsupported)}
		}
	}
	maps.DeleteFunc(r.subjects, func(c *Container, s *subject[R]) bool {
		if c.seq != t.Seq {
			r.retire(s)
		}
		return c.seq != t.Seq
	})

	r.sweeper.Patience = cmp.Or(r.spec.Timeout, t.Timeout)
	kernel.Sweep(&r.sweeper, due, func(s *subject[R], _ *struct{}) { s.value, s.err = s.read() })
	for _, s := range due {
		switch {
		case !s.Fresh():
			s.reading.status = metric.Absent(metric.Stale)
		case s.err != nil:
			s.reading = Reading[R]{s.value, metric.Absent(kernel.Reason(s.err))}
		default:
			s.reading = Reading[R]{s.value, metric.Flag(true)}
		}
		// If a process ended under the read, the next tick tries another.
		s.waiting = s.reading.status != metric.Absent(metric.Gone)
	}
}

func (r *runner[R]) Collect(t *Tick) Health {
	r.read(t)
	health := Health{Name: r.spec.Name, Stuck: r.sweeper.Stuck()}
	for _, c := range r.list(t) {
		reading := r.subjects[c].reading
		r.collector.Add(t, c, reading)
		if reason, missing := reading.Missing(); missing && reason != metric.Unsupported && reason != metric.Gone {
			if health.Failing++; health.Failing == 1 {
				health.Reason = reason
			}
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
		if closer, ok := any(s.value).(interface{ Close() }); ok {
			closer.Close()
		}
	})
}
