package monitor

import (
	"context"
	"sync/atomic"
	"time"

	"jiffymon/internal/collect"
	"jiffymon/internal/lifecycle"
	"jiffymon/metric"
)

// A Monitor samples the targets of its inventory. [Monitor.Run] or
// [Monitor.Sample], and then [Monitor.Close], are for one goroutine. The other
// methods are for any.
type Monitor struct {
	opts     Options
	faults   *faults
	inbox    inbox
	latest   atomic.Pointer[metric.Snapshot]
	outboxes outboxes

	wantDrafts chan chan<- []metric.Record
	stopped    chan struct{} // closed once lastDrafts is set
	lastDrafts []metric.Record

	// The rest belongs to the loop.

	seq         uint64
	missedTicks uint64
	containers  *registry
	reader      *reader
	advancer    *advancer
	collectors  []collect.Runner
	node        node
}

// New returns a Monitor with an empty inventory.
func New(opts Options) (*Monitor, error) {
	if err := opts.complete(); err != nil {
		return nil, err
	}
	m := &Monitor{opts: opts, faults: newFaults(opts.Logger), containers: newRegistry(opts.MaxContainers)}
	m.inbox.arrived, m.wantDrafts, m.stopped = make(chan struct{}, 1), make(chan chan<- []metric.Record), make(chan struct{})
	var err error
	if m.reader, err = newReader(&m.opts, m.faults); err != nil {
		return nil, err
	}
	m.advancer = newAdvancer(&m.opts, m.containers, m.reader)
	m.collectors = collect.All(collect.Host{Proc: m.reader.proc, Cgroups: m.reader.cgroups, ProcRoot: opts.ProcRoot, SysRoot: opts.SysRoot, GPUs: opts.GPUs, LookInside: opts.BusiestProcesses})
	return m, nil
}

// SetStore sends the records of containers that end to store. It must be called
// before the first sample.
//
// If an earlier monitor used the store, this one goes on from there: counters and
// summaries continue, and a container that ended in between gets an incomplete record.
func (m *Monitor) SetStore(store lifecycle.Store) error { return m.advancer.journal.Recover(store) }

// ExitAccounting returns why the CPU time of process trees is only a lower
// bound here, or nil if forks and exits are followed.
func (m *Monitor) ExitAccounting() error { return m.reader.exitAccountingErr }

// Latest returns the newest snapshot, or nil before the first. It takes no lock.
func (m *Monitor) Latest() *metric.Snapshot { return m.latest.Load() }

// Close gives up every descriptor.
func (m *Monitor) Close() error {
	for _, c := range m.containers.all {
		m.reader.release(c)
	}
	m.containers.all = nil
	for _, collector := range m.collectors {
		collector.Close()
	}
	m.reader.close()
	m.outboxes.close()
	return nil
}

// Run samples at once and then at every interval until ctx is done. Between
// ticks it reads the cgroups that have just begun or ended. It may be called once,
// and returns nil.
func (m *Monitor) Run(ctx context.Context) error {
	defer m.outboxes.close()
	defer func() {
		m.advancer.stop()
		m.lastDrafts = m.drafts()
		close(m.stopped)
	}()
	woken, stopWatching := m.reader.watch()
	defer stopWatching()
	// The first sample opens everything and can be slow. The second must still
	// come a whole interval after it, to have rates.
	m.Sample()
	lastTick := time.Now()
	ticker := time.NewTicker(m.opts.Interval)
	defer ticker.Stop()
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		if due, ok := m.containers.schedule.next(); ok {
			alarm.Reset(time.Until(due))
		} else {
			alarm.Stop()
		}
		select {
		case <-ctx.Done():
			return nil
		case tick := <-ticker.C:
			if gap := tick.Sub(lastTick).Round(m.opts.Interval) / m.opts.Interval; gap > 1 {
				m.missedTicks += uint64(gap - 1)
			}
			lastTick = tick
			previous := m.Latest()
			if gap := m.Sample().Time.Sub(previous.Time); gap > previous.MaxAge() {
				m.faults.reportLapse(gap)
			}
		case <-m.inbox.arrived:
			m.applyInventory()
			m.readDue()
			m.reader.startYARNTrees(m.containers.all, m.advancer.journal)
		case slots := <-woken:
			m.containers.wake(slots)
			m.readDue()
		case <-alarm.C:
			m.readDue()
		case answer := <-m.wantDrafts:
			answer <- m.drafts()
		}
	}
}

// applyInventory brings the containers in line with the inventory that waits, if any.
func (m *Monitor) applyInventory() {
	if inventory, skipped := m.inbox.take(); inventory != nil {
		if full := m.containers.apply(inventory, skipped, m.advancer.relaunch); full {
			m.faults.reportExcess(m.opts.MaxContainers, m.containers.omitted)
		}
	}
}

// readDue reads the cgroups that are due between two ticks. It computes no rates.
func (m *Monitor) readDue() {
	m.advancer.advance(m.reader.readBetweenTicks(m.containers.schedule.takeDue(), m.containers))
}
