package collect

import (
	"io/fs"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/metric"
)

// scripted reports how often it has read each container, as its processes.
type scripted struct {
	fail   map[string]error
	hang   map[string]chan struct{}
	closed int
}

type readCount struct {
	n      int
	closed *int
}

func (r readCount) Close() { *r.closed++ }

func (s *scripted) Plan(_ *Tick, c *Container, last readCount) Read[readCount] {
	err, hang := s.fail[c.ID], s.hang[c.ID]
	return func() (readCount, error) {
		if hang != nil {
			<-hang
		}
		return readCount{last.n + 1, &s.closed}, err
	}
}

func (s *scripted) Add(_ *Tick, c *Container, r Reading[readCount]) {
	c.Metrics.Processes = r.Figure(metric.Of(r.Value.n))
}

func tickOf(ids ...string) *Tick {
	t := &Tick{Interval: time.Second, Timeout: time.Hour}
	for slot, id := range ids {
		t.Containers = append(t.Containers, &Container{Container: &metric.Container{Identity: metric.Identity{ID: id}}, Slot: uint64(slot)})
	}
	return t
}

// next runs a tick, and compares each container's figure with want.
func next(t *testing.T, r Runner, tick *Tick, want ...string) Health {
	t.Helper()
	tick.Seq++
	health := r.Collect(tick)
	for i, c := range tick.Containers {
		if got := c.Metrics.Processes.String(); got != want[i] {
			t.Errorf("tick %d: %s has %s, want %s", tick.Seq, c.ID, got, want[i])
		}
	}
	return health
}

func TestContainersAreReadAtOnceAndThenInTurn(t *testing.T) {
	r, tick := PerContainer(Spec{Every: 2 * time.Second}, &scripted{}), tickOf("a", "b")
	next(t, r, tick, "1", "1")
	next(t, r, tick, "2", "1")
	next(t, r, tick, "2", "2")
}

func TestOnlyAFaultCountsAgainstHealthAndAnEndedProcessIsRetried(t *testing.T) {
	s := &scripted{fail: map[string]error{"denied": syscall.EACCES, "absent": &fs.PathError{Path: "/absent", Err: syscall.ENOENT}, "gone": &fs.PathError{Path: "/gone/stat", Err: syscall.ENOENT}}}
	r, tick := PerContainer(Spec{Name: "toy", Every: time.Hour}, s), tickOf("denied", "absent", "gone")
	if got := next(t, r, tick, "denied", "unsupported", "gone"); got != (Health{Name: "toy", Failing: 1, Reason: metric.Denied}) {
		t.Errorf("got %+v", got)
	}
	s.fail = nil
	next(t, r, tick, "denied", "unsupported", "2")
}

func TestReadThatHangsCostsOnlyItsContainerAndIsClosedWhenItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &scripted{hang: map[string]chan struct{}{"b": make(chan struct{})}}
		r, tick := PerContainer(Spec{}, s), tickOf("a", "b", "c")
		tick.Timeout = time.Second
		start := time.Now()
		next(t, r, tick, "1", "stale", "1")
		if health := next(t, r, tick, "2", "stale", "2"); health.Stuck != 1 || health.Reason != metric.Stale || time.Since(start) > 2*time.Second {
			t.Errorf("got %+v after %v", health, time.Since(start))
		}
		tick.Containers = tick.Containers[:1]
		if next(t, r, tick, "3"); s.closed != 1 {
			t.Errorf("%d readings were closed while one was under way", s.closed)
		}
		close(s.hang["b"])
		synctest.Wait()
		if r.Close(); s.closed != 3 {
			t.Errorf("%d readings were closed", s.closed)
		}
	})
}

func TestSlowReadHoldsUpNoTickAndCountsUntilItsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &scripted{hang: map[string]chan struct{}{"a": make(chan struct{})}}
		r, tick := PerContainer(Spec{Timeout: 5 * time.Second}, s), tickOf("a")
		tick.Timeout = 100 * time.Millisecond
		start := time.Now()
		if health := next(t, r, tick, "warming_up"); health.Failing+health.Stuck != 0 || time.Since(start) > 2*tick.Timeout {
			t.Errorf("got %+v after %v", health, time.Since(start))
		}
		time.Sleep(3 * time.Second)
		s.hang["a"] <- struct{}{}
		synctest.Wait()
		next(t, r, tick, "1") // and the second read starts
		time.Sleep(4 * time.Second)
		next(t, r, tick, "1")
		time.Sleep(time.Second)
		next(t, r, tick, "stale")
		close(s.hang["a"])
		synctest.Wait()
		next(t, r, tick, "3") // the second came too late
	})
}
