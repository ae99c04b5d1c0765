package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func TestRowsExplainTheWholeLoad(t *testing.T) {
	id, other := strings.Repeat("a", 64), strings.Repeat("b", 64)
	seconds := map[string]int{}
	for cgroup, used := range map[string]int{
		"/kubepods.slice/kubepods-pod12_34.slice/cri-containerd-" + id + ".scope": 500,
		"/kata_overhead/" + id:                        3,
		"/system.slice/nerdctl-" + other + ".scope":   20,
		"/qemu.slice/314.scope":                       40,
		"/user.slice/user-1000.slice/session-3.scope": 60,
		"/acme/guest-7/vcpu0":                         80,
	} {
		for ; cgroup != "/"; cgroup = path.Dir(cgroup) {
			seconds[cgroup] += used
		}
	}
	tree := nodetest.NewTree(t, nodetest.Files{"cgroup.controllers": "cpu"})
	for cgroup, used := range seconds {
		tree.Write(cgroup, nodetest.Files{"cgroup.events": "populated 1\n", "cpu.stat": fmt.Sprintf("usage_usec %d000000\n", used)})
	}

	got := map[string]metric.Value{}
	for _, c := range snapshots(t, sample(t, "--format=json", "--cgroup-root", tree.Root).stdout)[0].Containers {
		got[string(c.Runtime)+" "+c.ID] = c.Metrics.CPUSeconds
	}
	want := map[string]metric.Value{
		"kubernetes " + id: metric.Of(500), "cgroup /kata_overhead/" + id: metric.Of(3), "docker " + other: metric.Of(20),
		"systemd 314.scope": metric.Of(40), "systemd user-1000.slice": metric.Of(60), "cgroup /acme/guest-7": metric.Of(80),
	}
	if !maps.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

// stopped reports whether every thread of a process has obeyed SIGSTOP.
func stopped(pid int) bool {
	stats, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid)) // the pattern is valid
	for _, file := range stats {
		if stat, err := os.ReadFile(file); err != nil || !strings.Contains(string(stat), ") T ") {
			return false
		}
	}
	return len(stats) > 0
}

func TestPausedAgentCountsTheJobsThatItMissed(t *testing.T) {
	agent := missJobs(t, 10, "--ebpf=false")
	eventually(t, "the gap is counted", func() bool { return agent.latest(t).Node.Metrics.DiscoveryGaps == metric.Of(1) })
	if agent.stop(t); !strings.Contains(agent.stderr.String(), "/slurm/uid_2") {
		t.Error("the log does not say where")
	}
}

func TestPausedAgentWithEBPFRecordsTheJobsThatItMissed(t *testing.T) {
	agent := missJobs(t, 10, "--ebpf=true")
	if !agent.latest(t).Node.Metrics.EBPFLostEvents.Available() {
		nodetest.Skip(t, "needs eBPF")
	}
	eventually(t, "each has a record", func() bool { return len(finishedAfter(t, agent, 0)) == 10 })
	for _, rec := range finishedAfter(t, agent, 0) {
		if cpu, _ := rec.Metrics.CPUSeconds.Float(); !rec.Complete || !(cpu > 0) {
			t.Errorf("%s: complete is %v, with %v s of CPU", rec.ID, rec.Complete, cpu)
		}
	}
	if gaps := agent.latest(t).Node.Metrics.DiscoveryGaps; gaps != metric.Of(0) {
		t.Errorf("discovery_gaps is %v", gaps)
	}
}

// missJobs starts an agent, and stops it while some jobs come and go.
func missJobs(t *testing.T, jobs int, flag string) *serverProcess {
	t.Helper()
	cgroups := nodetest.NewCgroups(t)
	cgroups.Create("/slurm/uid_1")
	agent := startServer(t, "agent", "--interval=50ms", "--cgroup-root", cgroups.Root, flag)
	signal := func(s syscall.Signal) {
		if err := agent.cmd.Process.Signal(s); err != nil {
			t.Fatal(err)
		}
	}
	if agent.latest(t).Node.Metrics.DiscoveryGaps != metric.Of(0) {
		t.Error("there is no count of 0 at first")
	}

	signal(syscall.SIGSTOP)
	eventually(t, "the agent stops", func() bool { return stopped(agent.cmd.Process.Pid) })
	for i := range jobs {
		job, cgroup := exec.Command("sh", "-c", "read -r _; env >/dev/null"), fmt.Sprint("/slurm/uid_2/job_", i)
		start, err := job.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		cgroups.Create(cgroup)
		cgroups.Join(cgroup, background(t, job).Process.Pid)
		start.Close()
		if err := job.Wait(); err != nil {
			t.Fatal(err)
		}
		cgroups.Remove(cgroup)
	}
	signal(syscall.SIGCONT)
	return agent
}
