// Package yarn tests the agent and the NodeManager plug-in beside a real Hadoop.
package yarn

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"jiffymon/e2e/internal/rig"
	"jiffymon/metric"
)

const (
	keyPlugIn = "yarn.nodemanager.container-monitor.process-tree.class"
	plugIn    = "jiffymon.yarn.AgentProcessTree"

	// What the NodeManager logs.
	usingAgent  = "Using jiffymon's figures"
	usingHadoop = "Using Hadoop's own figures"
)

func TestHadoop(t *testing.T) {
	c := startCluster(t)

	t.Run("CPU", func(t *testing.T) {
		n := c.startNode(t, nodeOptions{site: properties{keyPlugIn: plugIn}})
		t.Run("FindsAndDropsContainers", func(t *testing.T) { testDiscovery(t, n) })
		t.Run("ShortContainers", func(t *testing.T) { testShortContainers(t, startAgent(t, n)) })
		t.Run("Check", func(t *testing.T) { testCheck(t, n) })
		t.Run("Queues", func(t *testing.T) { testQueues(t, n) })
		t.Run("AgreesWithTheKernel", func(t *testing.T) { testAgreement(t, c, n, spin) })
		t.Run("CountsShortLivedChildren", func(t *testing.T) { testAgreement(t, c, n, shortChildren) })
		t.Run("OutlastsTheAgent", func(t *testing.T) { testAgentDeath(t, c, n) })
	})

	t.Run("Memory", func(t *testing.T) {
		n := c.startNode(t, nodeOptions{site: properties{keyPlugIn: plugIn, "jiffymon.handover.memory": "true"}})
		t.Run("OutlastsTheAgent", func(t *testing.T) { testAgentDeath(t, c, n) })
		t.Run("KillsOnlyWhatIsOverItsLimit", func(t *testing.T) { testMemoryCheck(t, n) })
	})

	t.Run("AdviceForMapReduce", func(t *testing.T) { testAdvice(t, c) })

	t.Run("LinuxContainerExecutor", func(t *testing.T) { testLinuxContainerExecutor(t, c) })

	t.Run("SecuredWithoutPlugIn", func(t *testing.T) {
		r := startRealm(t)
		n := c.startNode(t, r.nodeOptions())
		t.Run("SPNEGO", func(t *testing.T) { testSPNEGO(t, r, n) })
		t.Run("MissesShortLivedChildren", func(t *testing.T) {
			got := measure(t, n, startAgent(t, n, r.agentFlags()...), submit(t, shortChildren))
			if !near(got.agent, got.kernel) || got.resourceManager > got.kernel/2 {
				t.Error("want the agent to agree with the kernel, and Hadoop to miss more than half")
			}
		})
	})
}

type agent struct{ *rig.Server }

func startAgent(t *testing.T, n *node, flags ...string) agent {
	t.Helper()
	return agent{rig.Serve(t, rig.Command(t, append([]string{
		"agent", "--discover=yarn", "--interval=250ms", "--yarn-conf", n.conf, "--yarn-handover", n.handover,
	}, flags...)...))}
}

var errNotListed = errors.New("the agent does not list the container")

func (a agent) snapshot() (*metric.Snapshot, error) {
	s := &metric.Snapshot{}
	return s, rig.GetJSON(a.URL+"/api/v1/snapshot", s)
}

// snapshotAfter returns the first snapshot that it sees with a greater number.
func (a agent) snapshotAfter(t *testing.T, seq uint64) (s *metric.Snapshot) {
	t.Helper()
	await(t, a.Process, "a snapshot", func() (err error) {
		if s, err = a.snapshot(); err == nil && s.Seq <= seq {
			err = fmt.Errorf("the latest is number %d", s.Seq)
		}
		return err
	})
	return s
}

func (a agent) nextSnapshot(t *testing.T) *metric.Snapshot {
	t.Helper()
	return a.snapshotAfter(t, a.snapshotAfter(t, 0).Seq)
}

func (a agent) container(j *job) (metric.Container, error) {
	s, err := a.snapshot()
	if err != nil {
		return metric.Container{}, err
	}
	if i := slices.IndexFunc(s.Containers, func(c metric.Container) bool { return c.ID == j.container }); i >= 0 {
		return s.Containers[i], nil
	}
	return metric.Container{}, errNotListed
}

const allocated = "ana 2 vcores 256 MiB"

// expect waits until a job has a CPU rate, and the user and allocation that are wanted.
func (a agent) expect(t *testing.T, j *job, want string) {
	t.Helper()
	await(t, a.Process, j.container+" to have "+want, func() error {
		c, err := a.container(j)
		m := c.Metrics
		got := fmt.Sprintf("%s %v vcores %v MiB", c.User, m.AllocatedVCores, m.AllocatedMemoryBytes.Div(metric.Of(1<<20)))
		if err == nil && (got != want || c.App != j.app || c.PID != j.pid || !m.CPUVCores.Available()) {
			err = fmt.Errorf("got %s, CPU %v, for %+v", got, m.CPUVCores, c.Identity)
		}
		return err
	})
}

func testDiscovery(t *testing.T, n *node) {
	before := submit(t, spin)
	before.backdate(t, n)
	a := startAgent(t, n)
	after := submit(t, spin)
	a.expect(t, before, allocated)
	a.expect(t, after, allocated)

	after.survived(t)
	rig.WaitFor(t, "the container to be dropped and recorded", func() error {
		if _, err := a.container(after); !errors.Is(err, errNotListed) {
			return errors.Join(err, errors.New("it is not gone"))
		}
		var reply struct{ Finished []metric.Record }
		err := rig.GetJSON(a.URL+"/api/v1/finished", &reply)
		if f := reply.Finished; err == nil && (len(f) != 1 || f[0].ID != after.container || f[0].User != "ana") {
			return fmt.Errorf("the records are %+v", f)
		} else if err == nil {
			// The NodeManager deletes the file within milliseconds, so it can be missed.
			code := f[0].Metrics.ExitCode
			if t.Log("exit code:", code); code.Available() && code != metric.Of(7) {
				t.Error("want the exit code 7")
			}
		}
		return err
	})
	a.expect(t, before, allocated)
}

// testShortContainers wants one record for each container that exits at once.
func testShortContainers(t *testing.T, a agent) {
	want := map[string]int{}
	for range 4 {
		want[submitCommand(t, "true")] = 1
	}
	for app := range want {
		(&job{app: app}).awaitEnd(t)
	}
	await(t, a.Process, "their records", func() error {
		var reply struct{ Finished []metric.Record }
		must(t, rig.GetJSON(a.URL+"/api/v1/finished", &reply))
		got := map[string]int{}
		for _, record := range reply.Finished {
			if want[record.App] > 0 {
				got[record.App]++
				if f := record.Metrics; record.User != "ana" || f.AllocatedVCores != metric.Of(2) {
					t.Fatalf("want the user and the allocation, got %+v with %v vcores", record.Identity, f.AllocatedVCores)
				}
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		for _, r := range reply.Finished[len(reply.Finished)-len(want):] {
			t.Logf("%s: exit code %v, CPU seconds %v, duration %v", r.ID, r.Metrics.ExitCode, r.Metrics.CPUSeconds, r.Metrics.DurationSeconds)
		}
		return nil
	})
}

// testCheck runs the commands that docs/yarn.md has for setting up and verifying.
func testCheck(t *testing.T, n *node) {
	j := submit(t, spin)
	startAgent(t, n).expect(t, j, allocated)
	for args, wanted := range map[string][]string{
		"sample --discover yarn": {j.container[strings.LastIndexByte(j.container, '_'):]},
		"check": {
			"ok the NodeManager answers at http://localhost:8042", "ok containers found by their pid files:",
			fmt.Sprintf("cpu-vcores = %d (NodeManager)", nodeVCores), fmt.Sprintf("percentage-physical-cpu-limit = %d (/", cpuLimit),
		},
		"check --yarn-user= --yarn-conf " + n.conf: {"FAIL the NodeManager at", "set --yarn-user"},
	} {
		cmd := rig.Command(t, strings.Fields(args)...)
		cmd.Env = append(cmd.Env, "HADOOP_CONF_DIR="+n.conf)
		out, err := cmd.CombinedOutput()
		text := strings.Join(strings.Fields(string(out)), " ")
		lacking := slices.ContainsFunc(wanted, func(want string) bool { return !strings.Contains(text, want) })
		if lacking || (err != nil) != strings.HasPrefix(wanted[0], "FAIL") {
			t.Errorf("%s: want %q, got %v and\n%s", args, wanted, err, out)
		}
	}
}

// vcoresPerCore is what Hadoop makes of one busy core.
func vcoresPerCore(t *testing.T) float64 {
	cpuinfo, err := os.ReadFile("/proc/cpuinfo")
	must(t, err)
	return nodeVCores * 100.0 / cpuLimit / float64(strings.Count("\n"+string(cpuinfo), "\nprocessor"))
}

func near(got, want float64) bool { return want > 0 && math.Abs(got-want) <= want/10 }

// means are three accounts of a job's vcores while it was busy.
type means struct{ kernel, agent, resourceManager float64 }

// measure has a job work for a while. The figures are integrated from before
// that until they are back at rest, so it does not matter how far each lags.
func measure(t *testing.T, n *node, a agent, j *job) means {
	const busy = 20 * time.Second
	a.expect(t, j, allocated)
	awaitUse(t, n, "the container to be in heartbeats", func(u use) bool { return u.PhysicalMiB > 0 })
	idle := vcoresPerCore(t) / 30

	var sum means
	before, start := j.cpuSeconds(t), time.Now()
	j.work(t)
	for last, quiet := start, start; time.Since(quiet) < 3*time.Second; time.Sleep(200 * time.Millisecond) {
		u, err := n.use()
		must(t, err)
		c, err := a.container(j)
		must(t, err)
		vcores, known := c.Metrics.CPUVCores.Float()
		now := time.Now()
		if !known || now.Sub(start) > 6*busy {
			t.Fatalf("after %v the agent has %v and the ResourceManager %v", now.Sub(start), c.Metrics.CPUVCores, u.VCores)
		}
		share := now.Sub(last).Seconds() / busy.Seconds()
		sum.agent, sum.resourceManager, last = sum.agent+vcores*share, sum.resourceManager+u.VCores*share, now
		if now.Sub(start) >= busy {
			j.rest(t)
		}
		if now.Sub(start) < busy || max(vcores, u.VCores) > idle {
			quiet = now
		}
	}
	sum.kernel = (j.cpuSeconds(t) - before) / busy.Seconds() * vcoresPerCore(t)
	t.Logf("mean vcores over %v: kernel %.2f, agent %.2f, ResourceManager %.2f", busy, sum.kernel, sum.agent, sum.resourceManager)
	return sum
}

// awaitUse waits for a heartbeat. None on the way may be negative, or far above
// the one core that a job can use.
func awaitUse(t *testing.T, n *node, what string, done func(use) bool) {
	t.Helper()
	spike := 1.5 * vcoresPerCore(t)
	rig.WaitFor(t, what, func() error {
		u, err := n.use()
		must(t, err)
		if u.VCores > spike {
			t.Fatalf("waiting for %s: a spike to %v vcores", what, u.VCores)
		}
		if !done(u) {
			return fmt.Errorf("the last heartbeat has %+v", u)
		}
		return nil
	})
}

func testAgreement(t *testing.T, c *cluster, n *node, step string) {
	a, j := startAgent(t, n), submit(t, step)
	got := measure(t, n, a, j)
	if !near(got.resourceManager, got.kernel) || !near(got.resourceManager, got.agent) || !near(got.agent, got.kernel) {
		t.Error("want all three within 10%")
	}
	// The timeline has percent of one core.
	if peak, mean := c.timelinePeak(t, j), 100*got.kernel/vcoresPerCore(t); peak < 0.9*mean {
		t.Errorf("the timeline's CPU peaks at %v, below the mean of %v", peak, mean)
	}
}

// awaitSource waits until the plug-in's latest word on its source is message.
func awaitSource(t *testing.T, n *node, message string) {
	t.Helper()
	awaitUse(t, n, message, func(use) bool {
		log := n.Output()
		last := max(strings.LastIndex(log, usingAgent), strings.LastIndex(log, usingHadoop))
		return last >= 0 && strings.HasPrefix(log[last:], message)
	})
}

func testAgentDeath(t *testing.T, c *cluster, n *node) {
	a, j := startAgent(t, n), submit(t, spin)
	a.expect(t, j, allocated)
	idle := vcoresPerCore(t) / 30
	// Only heartbeats that go on can follow the job down and up again.
	follow := func(source string) {
		t.Helper()
		awaitSource(t, n, source)
		j.work(t)
		awaitUse(t, n, "the job to show", func(u use) bool { return u.VCores > idle })
		j.rest(t)
		awaitUse(t, n, "the job's rest to show", func(u use) bool { return u.VCores < idle && u.PhysicalMiB > 0 })
		j.work(t)
	}
	follow(usingAgent)
	offset := len(n.Output())
	a.Kill()
	follow(usingHadoop)
	a = startAgent(t, n)
	follow(usingAgent)
	must(t, a.Stop())
	follow(usingHadoop)

	if log := n.Output()[offset:]; strings.Contains(log, "Skipping monitoring container "+j.container) || strings.Contains(log, "Uncaught exception in ContainersMonitorImpl") {
		t.Error("the NodeManager skipped the container for a tick")
	}
	j.survived(t)
	c.timelinePeak(t, j)
}

func testMemoryCheck(t *testing.T, n *node) {
	const measuredByAgent = "Memory was measured by jiffymon"
	a := startAgent(t, n)
	// Below twice the limit, only processes that have settled count.
	under, over, overLater := submit(t, hold(200)), submit(t, hold(320)), submit(t, hold(320))
	for _, j := range []*job{under, over, overLater} {
		a.expect(t, j, allocated)
	}
	awaitSource(t, n, usingAgent)
	under.work(t)
	awaitUse(t, n, "the agent's totals to be the heartbeat's", func(u use) bool {
		s, err := a.snapshot()
		must(t, err)
		totals := &s.Node.Metrics
		return u.PhysicalMiB >= 200 && totals.YARNContainersPhysicalMiB == metric.Of(u.PhysicalMiB) && totals.YARNContainersVirtualMiB == metric.Of(u.VirtualMiB)
	})
	killed := func(j *job, byAgent bool) {
		t.Helper()
		j.work(t)
		if why := j.awaitEnd(t); !strings.Contains(why, "exitCode: -104") || strings.Contains(why, measuredByAgent) != byAgent {
			t.Errorf("want a kill for physical memory, on the agent's figures: %v; got %s", byAgent, why)
		}
	}
	killed(over, true)
	a.Kill()
	killed(overLater, false)
	awaitUse(t, n, "200 MiB to show still", func(u use) bool { return u.PhysicalMiB >= 200 && u.PhysicalMiB < 256 })
	under.survived(t)
}

// timelinePeak returns the highest of a container's CPU metrics in Timeline
// Service v2, once there are several. None may be negative.
func (c *cluster) timelinePeak(t *testing.T, j *job) float64 {
	t.Helper()
	var values []float64
	rig.WaitFor(t, "the timeline of "+j.container, func() error {
		values = nil
		err := filepath.WalkDir(c.timeline, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == j.container+".thist" {
				values, err = readCPUMetric(path)
			}
			return err
		})
		if err == nil && len(values) < 5 {
			err = fmt.Errorf("it has the CPU values %v", values)
		}
		return err
	})
	t.Logf("the timeline has %d CPU values, from %v to %v", len(values), slices.Min(values), slices.Max(values))
	if slices.Min(values) < 0 {
		t.Error("want none below 0")
	}
	return slices.Max(values)
}

func readCPUMetric(path string) (values []float64, err error) {
	text, err := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		var entity struct {
			Metrics []struct {
				ID     string
				Values map[string]float64
			}
		}
		if err := json.Unmarshal([]byte(line), &entity); err != nil {
			return nil, err
		}
		for _, m := range entity.Metrics {
			for _, value := range m.Values {
				if m.ID == "CPU" {
					values = append(values, value)
				}
			}
		}
	}
	return values, err
}
