package gpu

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"jiffymon/metric"
)

// patience holds how long a supervisor waits for each thing.
type patience struct {
	start, answer time.Duration
	// The pause before a restart doubles from minPause to maxPause.
	minPause, maxPause time.Duration
}

// A supervisor keeps one helper running while NVIDIA's kernel module is loaded.
type supervisor struct {
	ctx      context.Context
	opts     *Options
	patience patience

	helper   *helper // the latest, which may have been stopped
	phase    helperPhase
	deadline time.Time // of the start or the pause
	pause    time.Duration

	known []metric.GPU // of the last answer
	fault atomic.Pointer[Fault]
}

type helperPhase uint8

const (
	paused helperPhase = iota
	starting
	ready
)

func newSupervisor(ctx context.Context, opts *Options) *supervisor {
	// Without persistence mode, the driver takes seconds to bring up each GPU.
	return &supervisor{ctx: ctx, opts: opts, patience: patience{time.Minute, 10 * time.Second, time.Second, time.Minute}}
}

// read returns the devices. It waits for an answer, but not for a helper to start.
func (s *supervisor) read() ([]Device, *Fault) {
	if s.phase == paused && !s.opts.Detach {
		s.start()
	}
	now, cancel := context.WithCancel(s.ctx)
	cancel()
	if s.awaitStart(now); s.phase == ready {
		if devices, ok := s.ask(); ok {
			return devices, nil
		}
	}
	fault := s.fault.Load()
	if fault == nil {
		return nil, nil
	}
	devices := make([]Device, len(s.known))
	for i, g := range s.known {
		devices[i] = Unavailable(g, fault.Reason)
	}
	return devices, fault
}

// awaitStart waits for a helper that is starting, until ctx ends.
func (s *supervisor) awaitStart(ctx context.Context) {
	if s.phase != starting {
		return
	}
	m, open, arrived := s.receive(ctx)
	switch {
	case arrived && s.accept(m, open):
		s.phase = ready
	case !arrived && time.Now().After(s.deadline):
		s.fail(&Fault{metric.Stale, fmt.Sprintf("the driver has not started within %v", s.patience.start)})
	}
}

// start starts a helper, if one is due.
func (s *supervisor) start() {
	switch {
	case !s.driverLoaded():
		// A driver that is being replaced is unloaded for a moment.
		if len(s.known) > 0 {
			s.report(&Fault{metric.Reset, "NVIDIA's kernel module has been unloaded"})
		} else {
			s.fault.Store(nil)
		}
		return
	case time.Now().Before(s.deadline), s.helper != nil && !s.helper.hasExited():
		return
	}
	helper, fault := startHelper(s.ctx, cmp.Or(s.opts.Helper, findHelper()), s.opts.Detach)
	if s.helper = helper; fault != nil {
		s.fail(fault)
		return
	}
	s.phase, s.deadline = starting, time.Now().Add(s.patience.start)
	s.fault.CompareAndSwap(nil, &Fault{metric.WarmingUp, "the driver is starting"})
}

func (s *supervisor) driverLoaded() bool {
	_, inSys := os.Stat(filepath.Join(s.opts.SysRoot, "module/nvidia"))
	_, inProc := os.Stat(filepath.Join(s.opts.ProcRoot, "driver/nvidia/version"))
	return inSys == nil || inProc == nil
}

func (s *supervisor) ask() (_ []Device, ok bool) {
	_, _ = s.helper.requests.WriteString("\n") // if the helper has ended, so has its output
	ctx, cancel := context.WithTimeout(s.ctx, s.patience.answer)
	defer cancel()
	m, open, arrived := s.receive(ctx)
	if !arrived {
		s.fail(&Fault{metric.Stale, fmt.Sprintf("the driver has not answered within %v", s.patience.answer)})
	}
	if !arrived || !s.accept(m, open) {
		return nil, false
	}
	if old := s.fault.Swap(nil); old != nil && old.Reason != metric.WarmingUp {
		s.opts.Logger.Info("NVIDIA's GPUs can be read again")
	}
	s.pause /= 2 // a helper that crashes after every answer stays at a short pause, and still gives figures
	s.remember(m.Devices)
	return m.Devices, true
}

// receive prefers a message that is waiting to the end of ctx.
func (s *supervisor) receive(ctx context.Context) (m message, open, arrived bool) {
	select {
	case m, open = <-s.helper.messages:
		return m, open, true
	case <-ctx.Done():
	}
	select {
	case m, open = <-s.helper.messages:
		return m, open, true
	default:
		return m, false, false
	}
}

// accept reports whether a message is good, and otherwise gives up the helper.
func (s *supervisor) accept(m message, open bool) bool {
	switch {
	case !open:
		s.fail(s.whyEnded())
	case m.Fault != nil:
		s.fail(m.Fault)
	}
	return open && m.Fault == nil
}

func (s *supervisor) whyEnded() *Fault {
	select {
	case <-s.helper.exited:
	case <-time.After(time.Second):
		return &Fault{metric.Malformed, "the helper's output has ended, or has a line that is too long"}
	}
	if s.helper.terminated() {
		// The driver refuses to reset a GPU that is open, so leave the operator time.
		s.pause = s.patience.maxPause
		return &Fault{metric.Stale, fmt.Sprintf("the helper was told to stop, and starts again in %v", s.pause)}
	}
	return &Fault{metric.Stale, strings.TrimSuffix(fmt.Sprintf("the helper has ended (%v): %v", s.helper.state, &s.helper.stderr), ": ")}
}

// fail stops the helper, and sets the time of the next.
func (s *supervisor) fail(fault *Fault) {
	if s.helper != nil {
		s.helper.stop()
	}
	s.pause = min(max(2*s.pause, s.patience.minPause), s.patience.maxPause)
	s.phase, s.deadline = paused, time.Now().Add(s.pause)
	s.report(fault)
}

func (s *supervisor) report(fault *Fault) {
	if old := s.fault.Swap(fault); (old == nil || old.Reason != fault.Reason) && s.ctx.Err() == nil {
		s.opts.Logger.Warn("cannot read NVIDIA's GPUs", "reason", fault.Reason, "error", fault.Text)
	}
}

// remember keeps the devices' names. A new helper cannot learn the name of a GPU
// that is lost, so that keeps the one it had.
func (s *supervisor) remember(devices []Device) {
	known := make([]metric.GPU, len(devices))
	for i := range devices {
		g := &devices[i].GPU
		if g.ID == "" && len(s.known) == len(devices) {
			figures := g.Metrics
			*g = s.known[i]
			g.Metrics = figures
		}
		g.ID = cmp.Or(g.ID, fmt.Sprint("nvidia-", g.Index))
		known[i] = *g
	}
	s.known = known
}
