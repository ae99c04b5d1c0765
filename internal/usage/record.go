package usage

import (
	"cmp"
	"hash/crc32"
	"math"
	"net/url"
	"strings"

	"jiffymon/metric"
)

// This file reads from one record what a container needed.

// Of returns the figures of a container that has ended, with no samples, runs or setup.
func Of(rec *metric.Record) Summary {
	s := measure(rec)
	// A scheduler or a person stops a container with SIGTERM or SIGINT. MapReduce ends its tasks so.
	code, known := rec.Metrics.ExitCode.Float()
	failed := known && code != 0 && code != 128+15 && code != 128+2
	s.Figures[Ended], s.Figures[Failed], s.Figures[Incomplete] = metric.Of(1), metric.Flag(failed), metric.Flag(!rec.Complete)
	// The NodeManager, and not the kernel, ends a container that is over its allocation.
	if request := s.Figures[MemoryRequest]; rec.Runtime == metric.YARN && known && code != 0 && Exceeds(s.Figures[PeakMemory], request) {
		s.Figures[KilledAt] = s.Figures[KilledAt].Or(request)
	}
	return s
}

// OfRunning is [Of] for the record so far of a container that still runs.
func OfRunning(rec *metric.Record) Summary {
	sofar := *rec
	if sofar.Complete = true; rec.Source.CPU == metric.FromCgroup {
		sofar.Metrics.CPUComplete = metric.Flag(true) // a checkpoint says otherwise, in case it is the last
	}
	return measure(&sofar)
}

func measure(rec *metric.Record) Summary {
	m, s := &rec.Metrics, Summary{Last: rec.End.Unix()}
	f, seconds := &s.Figures, m.DurationSeconds
	f[Seconds], f[Age], f[Kills] = seconds, seconds, m.OOMKills
	f[CPURequest], f[MemoryRequest] = m.AllocatedVCores, m.AllocatedMemoryBytes
	f[CPULimit], f[MemoryLimit] = inVCores(m.CPULimitCores.Mul(metric.Of(100)), m), m.MemoryLimitBytes
	f[ReservedCPU], f[UsedCPU] = m.AllocatedVCores.Mul(seconds), m.CPUVCoreSeconds
	f[ReservedMemory], f[UsedMemory] = m.AllocatedMemoryBytes.Mul(seconds), m.MemoryByteSeconds
	f[UnusedCPU], f[UnusedMemory] = f[ReservedCPU].Sub(f[UsedCPU]), f[ReservedMemory].Sub(f[UsedMemory])
	f[Periods], f[ThrottledPeriods] = m.CPUPeriods, m.CPUThrottledPeriods
	f[PeakCPU], f[P95CPU] = inVCores(m.CPUPeakPercent, m), inVCores(m.CPUP95Percent, m)
	f[PeakMemory], f[MostMemory], s.Doubts = memoryNeed(rec)

	switch {
	case Exceeds(m.OOMKills, metric.Of(0)):
		f[KilledAt], f[MostMemory] = killedAt(rec, f[PeakMemory]), metric.Value{}
	case !rec.Complete:
		f[MostMemory] = metric.Absent(metric.Gone)
	}
	if !rec.Complete {
		s.Doubts |= LastMoments
	} else if m.CPUComplete == metric.Flag(false) {
		s.Doubts |= CPUIncomplete
	}

	wanted := []Figure{ReservedCPU, UsedCPU, UnusedCPU, ReservedMemory, UsedMemory, UnusedMemory, Kills, PeakCPU, PeakMemory, MostMemory}
	if Exceeds(m.GPUMemoryPeakBytes, metric.Of(0)) || m.AllocatedGPUs.Available() {
		f[ReservedGPU], f[UsedGPU], f[IdleGPU] = m.AllocatedGPUs.Mul(seconds), m.GPUSeconds, m.GPUIdleSeconds
		wanted = append(wanted, ReservedGPU, UsedGPU, IdleGPU)
	}
	for _, figure := range wanted {
		if !f[figure].Available() {
			s.lacking |= 1 << figure
		}
	}
	return s
}

// killedAt returns the limit, unless the kernel's mark shows that the container never
// came near it. Then the node or a shared limit ran out, and its limit may be the node's size.
func killedAt(rec *metric.Record, peak metric.Value) metric.Value {
	m := &rec.Metrics
	if rec.Complete && m.MemoryNeedMaxBytes.Available() && Exceeds(m.MemoryLimitBytes.Mul(metric.Of(0.9)), m.MemoryPeakBytes) {
		return peak
	}
	return m.MemoryLimitBytes.Or(peak)
}

// memoryNeed returns the peak of memory other than page cache, and the most
// that it can have been.
func memoryNeed(rec *metric.Record) (peak, most metric.Value, d Doubts) {
	m := &rec.Metrics
	sampled, mark := m.MemoryPeakFootprintBytes, m.MemoryPeakBytes
	const near = 32 << 20
	switch {
	case m.MemoryNeedBytes.Available():
		return m.MemoryNeedBytes, m.MemoryNeedMaxBytes, 0
	case rec.Source.Memory == metric.FromProcfs || !mark.Available():
		return higher(sampled, mark), metric.Value{}, 0
	case Exceeds(sampled.Mul(metric.Of(1.2)).Add(metric.Of(near)), mark):
		return sampled, mark, 0
	}
	// This record predates memory_need_bytes. Its mark is well above its samples,
	// which could be a peak or page cache. The mark is always enough memory, but is
	// probably cache if the container moved that much data or reached its limit.
	gap := mark.Sub(sampled).Or(mark)
	moved := m.IOReadBytes.Add(m.IOWriteBytes)
	if Exceeds(moved, gap.Div(metric.Of(2))) || Exceeds(mark, m.MemoryLimitBytes.Mul(metric.Of(0.95))) {
		return sampled, mark, CacheUnknown
	}
	return mark, mark, MayIncludeCache
}

// inVCores converts a per-core percentage at the rate of the record's node.
func inVCores(percent metric.Value, m *metric.LifetimeMetrics) metric.Value {
	if percent == metric.Of(0) {
		return percent // a container that never ran does not show the rate
	}
	return percent.Div(metric.Of(100)).Mul(m.CPUVCoreSeconds.Div(m.CPUSeconds))
}

// InsidePod reports whether a container is something that a pod's container started, such
// as a build's Docker. The pod's is the one to count, since it has the workload and the
// reservation. Its record may come days later, so the path has to decide.
func InsidePod(id *metric.Identity) bool {
	above, _, found := strings.Cut(id.Cgroup, id.Parent)
	return found && strings.Contains(above, "kubepods")
}

var setupLabels = []string{
	metric.LabelCPULimit, metric.LabelMemoryLimit, metric.LabelComposeService, metric.LabelFramework,
	metric.LabelRole, metric.LabelJVMHeap, metric.LabelMemoryStep, metric.LabelVirtualRatio, metric.LabelTasksPerNode,
}

// A setup always has a kind. So it is never empty, and replaces one whose settings have been removed.
const kindKey, jobKind, otherKind = "kind", "job", "other"

// isJob reports whether a scheduler runs a container to its end. However long that
// takes, the next run must live through all of it.
func isJob(id *metric.Identity) bool {
	owner, _, _ := strings.Cut(id.Labels[metric.LabelPodOwner], "/")
	return id.Runtime == metric.YARN || id.Runtime == metric.Slurm || owner == "job" || owner == "cronjob"
}

// isService reports whether a container's memory counts by the day, and not by its whole life.
func isService(rec *metric.Record, age metric.Value) bool {
	return Exceeds(age, metric.Of(DaySeconds)) && !isJob(&rec.Identity)
}

// describe adds what only advice needs to the figures of a record.
func (s *Summary) describe(rec *metric.Record) {
	setup := url.Values{kindKey: {otherKind}}
	if isJob(&rec.Identity) {
		setup.Set(kindKey, jobKind)
	}
	for _, key := range setupLabels {
		if value := rec.Labels[key]; value != "" {
			setup.Set(key, value)
		}
	}
	s.Setup = setup.Encode()

	f := &s.Figures
	if memory := higher(f[PeakMemory], f[KilledAt]); memory.Available() && !isService(rec, f[Age]) {
		run := rec.App
		if rec.Runtime != metric.YARN && rec.Runtime != metric.Slurm { // a pod's container can run many times
			run = rec.Instance
		}
		s.Runs = []Run{{crc32.ChecksumIEEE([]byte(cmp.Or(run, rec.ID))), s.Last, memory, f[MemoryRequest], f[KilledAt].Available()}}
	}

	// With no samples, these are the highest that fit the record.
	p95, known := f[P95CPU].Float()
	if peak, _ := f[PeakCPU].Or(f[P95CPU]).Float(); len(s.Samples) == 0 && known {
		seconds, _ := f[Seconds].Or(metric.Of(1)).Float()
		count := uint32(min(max(1, math.Ceil(seconds)), DaySeconds))
		s.Samples.Add(p95, count-count/20, Coarse)
		s.Samples.Add(peak, count/20, Coarse)
	}
}

// omitCPU and omitMemory are for a container whose figures include those of others.
func (s *Summary) omitCPU() {
	s.Samples = nil
	s.omit(ReservedCPU, UsedCPU, UnusedCPU, ReservedGPU, UsedGPU, IdleGPU, Periods, ThrottledPeriods, PeakCPU, P95CPU)
}

func (s *Summary) omitMemory() {
	s.Runs = nil
	s.omit(ReservedMemory, UsedMemory, UnusedMemory, Kills, PeakMemory, MostMemory, KilledAt)
}

// omitSums leaves what can be merged twice.
func (s *Summary) omitSums() {
	for f := range Age {
		if f <= Kills && s.Figures[f].Available() {
			s.lacking |= 1 << f
		}
		s.Figures[f] = metric.Value{}
	}
	s.Samples = nil
}

func (s *Summary) omit(figures ...Figure) {
	for _, f := range figures {
		s.Figures[f], s.lacking = metric.Value{}, s.lacking&^(1<<f)
	}
}
