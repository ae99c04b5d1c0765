package monitor

import (
	"time"

	"jiffymon/internal/collect"
	"jiffymon/metric"
)

// Sample takes one snapshot and publishes it. Rates need two.
func (m *Monitor) Sample() *metric.Snapshot {
	start := time.Now()
	if m.seq++; m.seq == 1 {
		m.advancer.journal.Since = start
	}
	m.applyInventory()
	m.containers.tidy()
	tick := &collect.Tick{Seq: m.seq, Interval: m.opts.Interval, Timeout: m.reader.sweeper.Timeout, YARN: m.containers.inventory.YARN}

	node, readings := m.reader.readTick(tick, m.containers, m.advancer.journal)
	running := m.advancer.advanceTick(tick, node, readings)
	snap := m.derive(tick, node, running)
	snap.Sampler.TickSeconds = snap.Time.Sub(start).Seconds()
	m.publish(snap)
	return snap
}

// derive makes the snapshot of a tick from the readings of the node and of the
// containers that run.
func (m *Monitor) derive(tick *collect.Tick, node *nodeReading, running []*reading) *metric.Snapshot {
	began, scale := m.advancer.journal.Since, &m.advancer.scale
	snap := &metric.Snapshot{
		Version: metric.Version, Seq: m.seq, IntervalSeconds: m.opts.Interval.Seconds(),
		Node: m.node.derive(node, began, m.opts.Interval), Containers: make([]metric.Container, 0, len(m.containers.all)),
	}
	snap.Node.Name, snap.Node.BootID = m.opts.NodeName, m.advancer.journal.BootID

	tick.Containers = make([]*collect.Container, len(running))
	for i, r := range running {
		if r.measured {
			r.rate(scale, began, m.opts.Interval)
		}
		tick.Containers[i] = r.forCollectors(m.reader.pidsAgree)
	}
	(&nesting{m.containers, m.reader.tracker, m.reader.pidsAgree}).findParents()
	snap.Limits, snap.OOMKills = m.advancer.limits.bind(), m.advancer.kills.nameVictims()

	f := &snap.Node.Metrics
	f.YARNCPULimitPercent, f.VCores = scale.limitPercent, scale.vcores
	sumContainers(f, tick.Containers, scale)
	sumReservations(f, tick.Containers, scale)
	if m.opts.Predict != nil {
		m.opts.Predict(time.Now(), f)
	}
	m.containers.addCounts(f)
	m.advancer.addCounts(f)
	f.EBPFLostEvents = m.reader.reportObservers()

	tick.Time, tick.Node, tick.CPUs, tick.NodeUserSystemPercent = time.Now(), f, scale.cpus, m.node.tasks.Percent
	if node != nil {
		tick.NodeReading = &node.Node
	}
	snap.Sampler = m.runCollectors(tick)
	snap.GPUs, snap.Processes = tick.GPUs, tick.Processes

	for _, c := range m.containers.all {
		if c.shown() {
			snap.Containers = append(snap.Containers, c.current)
		}
	}
	snap.Time = time.Now()
	return snap
}

// runCollectors has the collectors add their figures, and returns the health of
// all sampling. They come last because they read only the containers that run,
// and may build on any other figure.
func (m *Monitor) runCollectors(tick *collect.Tick) metric.Sampler {
	s := metric.Sampler{MissedTicks: m.missedTicks, StuckReads: m.reader.stuck() + m.advancer.journal.Stuck()}
	for _, collector := range m.collectors {
		health := collector.Collect(tick)
		if s.StuckReads += health.Stuck; health.Failing > 0 {
			if s.FailingCollectors == nil {
				s.FailingCollectors = map[string]metric.Reason{}
			}
			s.FailingCollectors[health.Name] = health.Reason
			m.faults.reportCollector(health)
		}
	}
	s.ReadErrors = m.faults.counts()
	return s
}

// publish hands a snapshot to its readers. The state behind it is saved first,
// so that no reader sees a counter that a restart could set back.
func (m *Monitor) publish(snap *metric.Snapshot) {
	m.advancer.save()
	m.latest.Store(snap)
	m.outboxes.send(snap)
}
