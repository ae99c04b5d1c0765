package advise

import (
	"fmt"
	"math"
	"net/url"
	"strconv"

	"jiffymon/internal/quantity"
	"jiffymon/internal/usage"
	"jiffymon/metric"
)

// This file fits a size to what its scheduler takes, and writes it in that one's words.
// The lines hold only numbers and fixed words, never a user's text.

// A request is a workload's size while it is being fitted.
type request struct {
	cpu, memory *Sizing
	setup       url.Values
	lines       []string
}

func (r *request) add(format string, args ...any) {
	r.lines = append(r.lines, fmt.Sprintf(format, args...))
}

func (r *request) number(label string) metric.Value {
	if f, err := strconv.ParseFloat(r.setup.Get(label), 64); err == nil && f > 0 {
		return metric.Of(f)
	}
	return metric.Value{}
}

// fit rounds the sizes, and sets the settings.
func (w *Workload) fit() {
	r := &request{cpu: w.CPU(), memory: w.Memory()}
	if !r.memory.Advised.Available() || !r.cpu.Advised.Available() {
		return
	}
	r.setup, _ = url.ParseQuery(w.setup) // what parses will do
	if w.Runtime != metric.Kubernetes && w.Runtime != "" {
		r.holdPeak()
	}
	switch w.Runtime {
	case metric.YARN:
		r.yarn(w.peakVirtual)
	case metric.Slurm:
		r.slurm()
	case metric.Kubernetes:
		r.kubernetes()
	case metric.Systemd:
		r.systemd()
	case metric.Docker, metric.Podman:
		r.docker()
	default:
		r.keepHeap()
	}
	w.Settings = r.lines
}

// limit returns the size as a limit of memory. People set one for longer than a day, and a
// container is killed at it. So it also holds every earlier peak, such as that of a start.
func (r *request) limit() metric.Value {
	const margin = 1.1
	if m := r.memory; usage.Exceeds(m.Peak, m.Advised) {
		return roundUp(m.Peak.Mul(metric.Of(margin)), mib)
	}
	return r.memory.Advised
}

// holdPeak is for the runtimes whose only size of memory is a limit.
func (r *request) holdPeak() {
	if limit := r.limit(); limit != r.memory.Advised {
		r.add("# This holds an earlier peak. Without that, which --since leaves out, %d MiB would do.", mebibytes(r.memory.Advised))
		r.memory.Advised = limit
	}
}

func mebibytes(v metric.Value) int64 {
	f, _ := v.Float()
	return int64(math.Ceil(f / mib))
}

func millicores(v metric.Value) int64 {
	f, _ := v.Float()
	return int64(math.Ceil(f*1000 - 1e-6))
}

func (r *request) kubernetes() {
	r.keepHeap()
	r.add("resources:")
	r.add("  requests:")
	r.add("    cpu: %dm", millicores(r.cpu.Advised))
	r.add("    memory: %dMi", mebibytes(r.memory.Advised))
	// A limit that was above the request is there for bursts, and stays. So does any of CPU:
	// a quota at the size would throttle bursts that are shorter than a sample.
	cpuLimit, memoryLimit := quantity.Parse(r.setup.Get(metric.LabelCPULimit)), quantity.Parse(r.setup.Get(metric.LabelMemoryLimit))
	if memoryLimit.Available() && memoryLimit == r.memory.Reserved {
		memoryLimit = r.limit()
	}
	// Without the API server the pod's spec is unknown, but a limit that is too low must still be raised.
	if !cpuLimit.Available() && r.cpu.Least.Available() && usage.Exceeds(r.cpu.Advised, r.cpu.limit) {
		cpuLimit = r.cpu.limit
	}
	if !memoryLimit.Available() && usage.Exceeds(r.limit(), r.memory.limit) {
		memoryLimit = r.memory.limit
	}
	if cpuLimit.Available() || memoryLimit.Available() {
		r.add("  limits:")
	}
	if cpuLimit.Available() {
		r.add("    cpu: %dm", millicores(cpuLimit.Max(r.cpu.Advised)))
	}
	if memoryLimit.Available() {
		r.add("    memory: %dMi", mebibytes(memoryLimit.Max(r.limit())))
	}
}

// quota returns a CPU limit that holds the highest sample, since a quota has no bursts.
func (r *request) quota() metric.Value {
	return r.cpu.Advised.Max(r.cpu.Peak).Or(r.cpu.Advised).Max(metric.Of(0.1))
}

func (r *request) systemd() {
	r.add("[Service]")
	r.keepHeap()
	r.add("MemoryMax=%dM", mebibytes(r.memory.Advised))
	if percent := (millicores(r.quota()) + 9) / 10; r.cpu.limit.Available() {
		r.add("CPUQuota=%d%%", percent)
	} else {
		r.add("# It has no quota. If you want one: CPUQuota=%d%%", percent)
	}
}

func (r *request) docker() {
	r.keepHeap()
	cpus := fmt.Sprintf("%.2f", math.Ceil(float64(millicores(r.quota()))/10)/100)
	switch isCompose := r.setup.Has(metric.LabelComposeService); {
	case isCompose:
		r.lines = append(r.lines, "deploy:", "  resources:", "    limits:")
		if r.add("      memory: %dM", mebibytes(r.memory.Advised)); r.cpu.limit.Available() {
			r.add("      cpus: %q", cpus)
		}
	case r.cpu.limit.Available():
		r.add("--memory=%dm --cpus=%s", mebibytes(r.memory.Advised), cpus)
	default:
		r.add("--memory=%dm", mebibytes(r.memory.Advised))
	}
}

// wholeCPUs sets the CPU of so many tasks to a whole number for each, and returns that. A
// job that fills its CPUs would fill more too, and more may be above what a job may ask
// for. So only throttling is a reason to raise them.
func (r *request) wholeCPUs(tasks metric.Value) metric.Value {
	const jitter = 0.95 // one busy thread can read as 1.03 cores
	c := r.cpu
	if c.Doubts&usage.Throttled == 0 {
		size := c.Advised.Min(c.Peak).Or(c.Advised).Mul(metric.Of(jitter))
		c.Advised = size.Min(c.Reserved).Or(size)
	}
	each := roundUp(c.Advised.Div(tasks), 1)
	c.Advised = each.Mul(tasks)
	return each
}

func (r *request) slurm() {
	r.keepHeap()
	r.add("#SBATCH --cpus-per-task=%v", r.wholeCPUs(r.number(metric.LabelTasksPerNode).Or(metric.Of(1))))
	r.add("#SBATCH --mem=%dM", mebibytes(r.memory.Advised))
}
