package run

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"jiffymon/metric"
	"jiffymon/monitor"
)

// A jobMeter measures the descendants of this process. Samples give their
// memory and their CPU use over time. The rusage of the children that we reaped
// gives totals to the microsecond.
type jobMeter struct {
	*monitor.Monitor
	name    string
	sampled bool        // some sample has seen a process
	before  unix.Rusage // of the child that started the GPU helper
	kills   oomKills    // at the start
}

// newJobMeter takes the baseline, so the job should start at once.
func newJobMeter(name string, opts monitor.Options) (*jobMeter, error) {
	m, err := monitor.New(opts)
	if err != nil {
		return nil, err
	}
	m.SetInventory(monitor.Inventory{Targets: []monitor.Target{{
		Identity: metric.Identity{ID: name, Runtime: metric.Process, PID: os.Getpid()}, Reaper: true,
	}}})
	meter := &jobMeter{Monitor: m, name: name, kills: oomKills{cgroupKills(), m.Sample().Node.Metrics.OOMKills}}
	return meter, os.NewSyscallError("getrusage", unix.Getrusage(unix.RUSAGE_CHILDREN, &meter.before))
}

func (m *jobMeter) sample() {
	for _, c := range m.Sample().Containers {
		bytes, _ := c.Metrics.MemoryFootprintBytes.Float()
		m.sampled = m.sampled || bytes > 0
	}
}

// record returns the account of a job whose command has ended.
func (m *jobMeter) record(job *child, start, end time.Time) (*Result, error) {
	// The last sample is too close to the one before for a rate, and the memory
	// is gone by then. Only its counters are of use.
	rec, _ := m.Draft(m.name)
	nodeKills := m.Sample().Node.Metrics.OOMKills
	last, _ := m.Draft(m.name)
	var reaped unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped); err != nil {
		return nil, os.NewSyscallError("getrusage", err)
	}

	reaped.Utime = unix.NsecToTimeval(reaped.Utime.Nano() - m.before.Utime.Nano())
	reaped.Stime = unix.NsecToTimeval(reaped.Stime.Nano() - m.before.Stime.Nano())
	reaped.Inblock -= m.before.Inblock

	rec.Seq, rec.Start, rec.End, rec.Complete = 1, start, end, job.childless
	rec.Identity = metric.Identity{ID: m.name, Name: m.name, Runtime: metric.Process, PID: job.pid}
	f := &rec.Metrics
	f.ExitCode, f.DurationSeconds = metric.Of(job.status), metric.Of(end.Sub(start).Seconds())
	setCounters(f, &last.Metrics, &reaped, job.childless)

	f.CPUVCoreSeconds, f.CPUMeanPercent = f.CPUSeconds, f.CPUSeconds.PercentOf(f.DurationSeconds)
	if !m.sampled {
		f.CPUP95Percent, f.CPUPeakPercent = f.CPUMeanPercent, f.CPUMeanPercent
		gone := metric.Absent(metric.Gone)
		f.MemoryMeanBytes, f.MemoryPeakFootprintBytes, f.MemoryPeakBytes = gone, gone, gone
	}
	f.CPUPeakPercent = f.CPUPeakPercent.Max(f.CPUMeanPercent)
	f.MemoryByteSeconds = f.MemoryMeanBytes.Mul(f.DurationSeconds)
	// The kernel keeps the peak RSS of the largest process, however brief. A child
	// starts with its parent's peak, so a value that is not above ours says nothing.
	if own, known := ownPeakKiB(); known && reaped.Maxrss > m.before.Maxrss && float64(reaped.Maxrss) > own {
		peak := metric.Of(float64(reaped.Maxrss) * 1024)
		f.MemoryPeakBytes = f.MemoryPeakBytes.Max(peak).Or(peak)
	}
	result := &Result{Record: rec}
	result.Metrics.OOMKills, result.OOMNote = oomKills{cgroupKills(), nodeKills}.since(m.kills).ofJob(job.status)
	const rounding = 0.05 // seconds; samples count in ticks
	unaccounted, _ := f.CPUSeconds.Sub(metric.Of(time.Duration(reaped.Utime.Nano() + reaped.Stime.Nano()).Seconds())).Float()
	result.LostChildren = job.childless && f.CPUComplete != metric.Of(1) && unaccounted > rounding
	return result, nil
}

// ownPeakKiB returns the peak RSS of this program. The one in our rusage would also
// cover the program that ran in this process before, such as a large launcher.
func ownPeakKiB() (kib float64, known bool) {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nVmHWM:")
	_, err := fmt.Sscan(rest, &kib)
	return kib, err == nil
}

// setCounters takes each counter from the better of its two sources.
func setCounters(f, sampled *metric.LifetimeMetrics, reaped *unix.Rusage, allReaped bool) {
	user, system := time.Duration(reaped.Utime.Nano()), time.Duration(reaped.Stime.Nano())
	f.CPUComplete = metric.Flag(allReaped && sampled.CPUComplete == metric.Of(1))
	f.CPUSeconds, f.CPUUserSeconds, f.CPUSystemSeconds = metric.Of((user + system).Seconds()), metric.Of(user.Seconds()), metric.Of(system.Seconds())
	// Samples also see what still runs, and children whose parent ignores
	// SIGCHLD, which the kernel adds to no process's rusage.
	if seen, _ := sampled.CPUSeconds.Float(); seen > (user + system).Seconds() {
		f.CPUSeconds, f.CPUUserSeconds, f.CPUSystemSeconds = sampled.CPUSeconds, sampled.CPUUserSeconds, sampled.CPUSystemSeconds
	}

	const block = 512
	f.IOReadBytes, f.IOWriteBytes = sampled.IOReadBytes, sampled.IOWriteBytes
	if allReaped {
		f.IOReadBytes, f.IOWriteBytes = metric.Of(float64(reaped.Inblock)*block), metric.Of(float64(reaped.Oublock)*block)
	}
}
