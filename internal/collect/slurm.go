package collect

import (
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

const (
	maxEnvironments     = 16 // in one read
	maxEnvironmentBytes = 2 << 20
)

// slurm learns how many GPUs a job has on this node. Slurm says that only to its
// controller's clients and in the environment of the job's processes. A read of an
// environment can hold up its process, so each is read twice at most, and only on a node with GPUs.
type slurm struct {
	procRoot string
	allowed  bool
}

// A slurmJob is what a job's environments have shown so far.
type slurmJob struct {
	gpus     map[uint64]bool // their numbers on the node
	complete bool            // the batch step has listed them all
	// none is the reason to give while there are no GPUs.
	none        metric.Reason
	tried, read map[int]bool // the pids that have been read, and those that have no more to tell
}

func newSlurm(host Host) Runner {
	s := slurm{host.ProcRoot, host.GPUs.SlurmEnvironments}
	return &runner[slurmJob]{spec: Spec{Name: "slurm", Every: SlowPace}, collector: s, subjects: map[*Container]*subject[slurmJob]{}, list: s.jobs}
}

// jobs returns the containers to read. The others pay nothing for this collector.
func (s slurm) jobs(t *Tick) (jobs []*Container) {
	if !s.allowed || len(t.GPUs) == 0 {
		return nil
	}
	for _, c := range t.Containers {
		if c.Runtime == metric.Slurm {
			jobs = append(jobs, c)
		}
	}
	return jobs
}

func (s slurm) Plan(_ *Tick, c *Container, last slurmJob) Read[slurmJob] {
	if last.complete {
		return nil
	}
	pids := slices.Clone(c.PIDs())
	return func() (slurmJob, error) { return last.with(s.procRoot, pids), nil }
}

// with returns what is known after a look at the processes that are new.
func (j slurmJob) with(procRoot string, pids []int) slurmJob {
	next := slurmJob{gpus: map[uint64]bool{}, none: j.none, tried: map[int]bool{}, read: map[int]bool{}}
	maps.Copy(next.gpus, j.gpus)
	budget := maxEnvironments
	for _, pid := range pids {
		if next.read[pid] = j.read[pid]; next.read[pid] || budget == 0 {
			continue
		}
		budget--
		variables, err := slurmVariables(filepath.Join(procRoot, strconv.Itoa(pid), "environ"))
		switch {
		case err != nil && kernel.Reason(err) == metric.Denied && next.none == metric.Unsupported:
			next.none = metric.Denied
		case variables["SLURM_SHARDS_ON_NODE"] != "": // it shares its GPUs, in parts of unknown size
			return slurmJob{complete: true}
		case variables["SLURM_JOB_ID"] != "":
			next.none = metric.Unlimited
		}
		// A step inherits SLURM_JOB_GPUS from the batch script, which may run on another node.
		ids := variables["SLURM_STEP_GPUS"]
		if variables["SLURM_STEP_ID"] == "" && variables["SLURM_JOB_GPUS"] != "" {
			ids, next.complete = variables["SLURM_JOB_GPUS"], true
		}
		for id := range strings.SplitSeq(ids, ",") {
			if n, err := strconv.ParseUint(id, 10, 8); err == nil {
				next.gpus[n] = true
			}
		}
		// A process without the variables may be a task that Slurm has yet to exec.
		next.read[pid] = variables["SLURM_JOB_ID"] != "" || j.tried[pid]
		next.tried[pid] = true
	}
	return next
}

// slurmVariables returns Slurm's variables of an environment, and keeps nothing else of it.
func slurmVariables(path string) (map[string]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxEnvironmentBytes))
	variables := map[string]string{}
	for pair := range bytes.SplitSeq(data, []byte{0}) {
		if name, value, _ := bytes.Cut(pair, []byte("=")); bytes.HasPrefix(name, []byte("SLURM_")) {
			variables[string(name)] = string(value)
		}
	}
	return variables, err
}

func (slurm) Add(_ *Tick, c *Container, r Reading[slurmJob]) {
	c.Metrics.AllocatedGPUs = metric.Absent(r.Value.none)
	if n := len(r.Value.gpus); n > 0 {
		c.Metrics.AllocatedGPUs = metric.Of(n)
	} else if !r.Value.complete {
		c.Metrics.AllocatedGPUs = r.Figure(c.Metrics.AllocatedGPUs)
	}
	c.GPU.reserve(c.Metrics.AllocatedGPUs)
}
