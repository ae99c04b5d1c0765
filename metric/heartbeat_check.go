package metric

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	maxWindows = 8
	// maxFigure is a pebibyte, and far above any count or time.
	maxFigure = 1 << 50
	maxCount  = 1 << 24
	// maxShare bounds a share of a node's CPUs. Counters advance in steps, so a
	// true one can pass 100 by a little.
	maxShare = 200
	// How many times over containers may seem to use their node. A rate over a
	// very short window overshoots, and a sum of resident sets counts a shared
	// page once for each process.
	cpuSlack    = 20
	memorySlack = 1000
)

// Check returns the first thing in h that no agent would send.
func (h *Heartbeat) Check() error {
	switch {
	case h.Version != HeartbeatVersion:
		return fmt.Errorf("version is %d: want %d", h.Version, HeartbeatVersion)
	case h.AgentID == "" || h.Node.Name == "" || h.Seq == 0 || h.Time.IsZero():
		return errors.New("agent_id, seq, time and node.name are required")
	case !allPrintable(h.AgentID, h.Node.Name, h.Node.BootID, h.Node.Kernel):
		return fmt.Errorf("agent_id and the node's name, boot_id and kernel must be printable text of at most %d bytes", maxText)
	case h.IntervalSeconds < 0 || h.IntervalSeconds > maxCount || h.AppsOmitted < 0 || h.AppsOmitted > maxCount:
		return fmt.Errorf("interval_seconds and apps_omitted must be from 0 to %d", maxCount)
	case len(h.Apps) > MaxHeartbeatApps || len(h.Node.Windows) > maxWindows || len(h.Findings) > MaxHeartbeatFindings:
		return fmt.Errorf("a heartbeat holds at most %d applications, %d windows and %d findings", MaxHeartbeatApps, maxWindows, MaxHeartbeatFindings)
	}
	for i := range h.Findings {
		if err := h.Findings[i].check(); err != nil {
			return fmt.Errorf("finding %d: %w", i+1, err)
		}
	}
	shorter := 0
	for _, w := range h.Node.Windows {
		if w.Seconds <= shorter || min(w.CPU.Coverage, w.Memory.Coverage) < 0 || max(w.CPU.Coverage, w.Memory.Coverage) > 1 {
			return errors.New("windows must be in order of their seconds, with a coverage from 0 to 1")
		}
		shorter = w.Seconds
	}
	for i := range h.Apps {
		if err := h.Apps[i].check(); err != nil {
			return fmt.Errorf("application %.80q: %w", h.Apps[i].ID, err)
		}
	}
	var err error
	h.absurd(func(app *App, key string, v *Value, limit float64) {
		if err != nil {
			return
		}
		err = fmt.Errorf("%s is %v: want null, or from 0 to %.0f", key, *v, limit)
		if app != nil {
			err = fmt.Errorf("application %.80q: %w", app.ID, err)
		}
	})
	return err
}

func (a *App) check() error {
	if a.ID == "" || a.Runtime == "" || !allPrintable(a.ID, string(a.Runtime), a.Queue, a.User) {
		return fmt.Errorf("id and runtime are required, and names must be printable text of at most %d bytes", maxText)
	}
	m := &a.Metrics
	containers := m.Containers.float()
	if !m.Containers.Available() || containers < 1 || containers > maxCount || containers != math.Floor(containers) {
		return fmt.Errorf("containers must be a whole number from 1 to %d", maxCount)
	}
	for _, missing := range [...]Value{m.CPUMissing, m.MemoryMissing, m.AllocationMissing, m.GPUMissing} {
		if n, ok := missing.Float(); ok && (n > containers || n != math.Floor(n)) {
			return errors.New("a count of missing containers must be a whole number, and at most containers")
		}
	}
	return nil
}

func allPrintable(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(s string) bool { return !Printable(s) })
}

// absurd calls found for each figure that is negative or above its limit. The
// App is nil for a figure of the node.
func (h *Heartbeat) absurd(found func(app *App, key string, v *Value, limit float64)) {
	check := func(app *App, key string, v *Value, limit float64) {
		if f, ok := v.Float(); ok && (f < 0 || f > limit) {
			found(app, key, v, limit)
		}
	}
	m := &h.Node.Metrics
	check(nil, "cpu_total_cores_percent", &m.CPUTotalCoresPercent, maxShare)
	check(nil, "memory_used_percent", &m.MemoryUsedPercent, 100)
	for i := range nodeDefs {
		check(nil, nodeDefs[i].Key, nodeDefs[i].field(m), nodeDefs[i].Unit.limit())
	}
	// The limits below come from figures that found may just have withdrawn.
	if total, ok := m.MemoryTotalBytes.Float(); ok && total > 0 {
		check(nil, "memory_used_bytes", &m.MemoryUsedBytes, total)
	}
	if cores, ok := m.CPULogicalCores.Float(); ok && cores > 0 {
		check(nil, "cpu_per_core_percent", &m.CPUPerCorePercent, maxShare*cores)
	}
	check(nil, "containers", &m.Containers, maxCount)
	containers := m.Containers.Or(Of(maxCount)).float()
	check(nil, "containers_cpu_missing", &m.ContainersCPUMissing, containers)
	check(nil, "containers_memory_missing", &m.ContainersMemoryMissing, containers)
	most := m.mostUse()
	check(nil, "containers_cpu_per_core_percent", &m.ContainersCPUPerCorePercent, most.percent)
	check(nil, "containers_cpu_vcores", &m.ContainersCPUVCores, most.vcores)
	check(nil, "containers_memory_bytes", &m.ContainersMemoryBytes, most.bytes)
	summary := func(key string, s *Summary, limit float64) {
		for _, v := range [...]*Value{&s.Mean, &s.StdDev, &s.P50, &s.P95, &s.P99, &s.Max} {
			check(nil, key, v, limit)
		}
	}
	for i := range h.Node.Windows {
		summary("a window's cpu_total_cores_percent", &h.Node.Windows[i].CPU, maxShare)
		summary("a window's memory_used_percent", &h.Node.Windows[i].Memory, maxShare)
	}
	for i := range h.Apps {
		app := &h.Apps[i]
		check(app, "cpu_per_core_percent", &app.Metrics.CPUPerCorePercent, most.percent)
		check(app, "cpu_vcores", &app.Metrics.CPUVCores, most.vcores)
		check(app, "memory_footprint_bytes", &app.Metrics.MemoryFootprintBytes, most.bytes)
		for j := range usageDefs {
			check(app, usageDefs[j].Key, usageDefs[j].field(&app.Metrics), usageDefs[j].Unit.limit())
		}
		// A hub sums the use that these percentages stand for.
		if reserved, ok := app.Metrics.AllocatedVCores.Float(); ok && reserved > 0 {
			check(app, "cpu_allocation_percent", &app.Metrics.CPUAllocationPercent, 100*most.vcores/reserved)
		}
		if reserved, ok := app.Metrics.AllocatedMemoryBytes.Float(); ok && reserved > 0 {
			check(app, "memory_allocation_percent", &app.Metrics.MemoryAllocationPercent, 100*most.bytes/reserved)
		}
	}
}

type useLimits struct{ percent, vcores, bytes float64 }

// mostUse returns what the node's containers cannot be using more than. What
// they have reserved has no such bound, since a node can be overcommitted.
func (m *NodeMetrics) mostUse() useLimits {
	times := func(capacity Value, slack float64) float64 {
		if f, ok := capacity.Float(); ok && f > 0 {
			return slack * f
		}
		return maxFigure
	}
	// YARN's vcores stand for only its share of the node.
	vcores := m.VCores.PercentOf(m.YARNCPULimitPercent).Or(m.VCores)
	return useLimits{
		percent: times(m.CPULogicalCores, 100*cpuSlack),
		vcores:  times(m.CPULogicalCores.Max(vcores).Or(m.CPULogicalCores), cpuSlack),
		bytes:   times(m.MemoryTotalBytes, memorySlack),
	}
}

// limit returns the most that a figure of one node can be.
func (u Unit) limit() float64 {
	switch u {
	case Cores, VCores:
		return 1 << 20
	case Percent:
		return 100 << 20
	}
	return maxFigure
}
