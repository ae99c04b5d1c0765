package monitor_test

import (
	"context"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"jiffymon/internal/discover"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
)

// An agent is a running monitor and its discovery, over real cgroups.
type agent struct {
	*monitor.Monitor
	mu      sync.Mutex
	records map[string][]metric.Record
}

func (*agent) Dir() string { return "" }

func (*agent) Recover(func(*metric.Record)) ([]byte, error) { return nil, nil }

func (*agent) Checkpoint(func() ([]byte, error)) {}

func (a *agent) Finished(r metric.Record) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.records[r.ID] = append(a.records[r.ID], r)
}

// recordsOf waits for a container's first record.
func (a *agent) recordsOf(t *testing.T, id string) (records []metric.Record) {
	t.Helper()
	nodetest.WaitFor(t, "a record of "+id, func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		records = slices.Clone(a.records[id])
		return len(records) > 0
	})
	return records
}

// waitFor waits for a snapshot that lists the container and satisfies done.
func (a *agent) waitFor(t *testing.T, id string, done func(*metric.ContainerMetrics) bool) (f metric.ContainerMetrics) {
	t.Helper()
	nodetest.WaitFor(t, "figures of "+id, func() bool {
		return slices.ContainsFunc(a.Latest().Containers, func(c metric.Container) bool {
			f = c.Metrics
			return c.ID == id && done(&f)
		})
	})
	return f
}

func startAgent(t *testing.T, live *nodetest.Cgroups, interval time.Duration) *agent {
	m, err := monitor.New(monitor.Options{CgroupRoot: live.Root, Interval: interval})
	if err != nil {
		t.Fatal(err)
	}
	d, err := discover.New(discover.Options{ProcRoot: "/proc", CgroupRoot: live.Root, Globs: []string{"/*"}}, m.SetInventory)
	if err != nil {
		t.Fatal(err)
	}
	a := &agent{Monitor: m, records: map[string][]metric.Record{}}
	if err := m.SetStore(a); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	first := m.Subscribe()
	d.FirstPass(ctx)
	tasks.Go(func() { d.Run(ctx) })
	tasks.Go(func() { _ = m.Run(ctx) })
	t.Cleanup(func() {
		cancel()
		tasks.Wait()
		_, _ = d.Close(), m.Close()
	})
	<-first
	return a
}

func TestRealShortLivesBetweenTicksAreRecorded(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		a := startAgent(t, live, 5*time.Second)
		kernel := make([]float64, 100)
		var lives sync.WaitGroup
		atOnce := make(chan struct{}, 16) // so that a slow machine is not swamped
		for i := range kernel {
			atOnce <- struct{}{}
			path := fmt.Sprint("/c", i)
			// The work, two clock ticks, comes last: only a reading at the very end has it.
			w := live.Shell(path, `sleep 0.48
				while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ u s _ </proc/self/stat; [ $((u+s)) -lt 2 ]; do :; done`)
			w.Resume()
			lives.Go(func() {
				defer func() { <-atOnce }()
				w.Wait()
				time.Sleep(200 * time.Millisecond) // as a runtime does
				kernel[i] = live.CPU(path)
				live.Remove(path)
			})
			time.Sleep(40 * time.Millisecond)
		}
		lives.Wait()

		accurate, complete := 0, 0
		for i, want := range kernel {
			records := a.recordsOf(t, fmt.Sprint("/c", i))
			if len(records) != 1 {
				t.Errorf("%d records of /c%d", len(records), i)
			}
			if got, _ := records[0].Metrics.CPUSeconds.Float(); math.Abs(got/want-1) <= 0.02 {
				accurate++
			} else if records[0].Complete {
				t.Errorf("/c%d is called complete with %v s of the kernel's %v s", i, got, want)
			}
			if records[0].Complete {
				complete++
			}
		}
		t.Logf("%d of 100 within 2%%, %d complete", accurate, complete)
		if accurate < 95 {
			t.Fail()
		}
	})
}

func TestRealCgroupRemovedAtOnceIsRecordedAsIncomplete(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		a := startAgent(t, live, time.Hour)
		live.Create("/c")
		live.Remove("/c")
		if records := a.recordsOf(t, "/c"); len(records) != 1 || records[0].Complete {
			t.Errorf("got %+v", records)
		}
	})
}

func TestRealEndOfAnOldCgroupIsCaughtByEvent(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		// The process that is watched first is not the last to go.
		w := live.Shell("/c", `(sleep 0.2; work spin 100ms) &`)
		a := startAgent(t, live, time.Hour)
		w.Resume()
		w.Wait()
		rec := a.recordsOf(t, "/c")[0]
		if cpu, _ := rec.Metrics.CPUSeconds.Float(); !rec.Complete || !(cpu >= 0.1) {
			t.Errorf("got %+v", rec)
		}
	})
}

func TestRealOOMKillOutlivesItsCgroup(t *testing.T) {
	live := nodetest.NewCgroups(t)
	if !live.Has("memory") {
		nodetest.Skip(t, "needs the memory controller")
	}
	a := startAgent(t, live, 100*time.Millisecond)
	before := a.Latest().Node.Metrics.OOMKills
	w := live.Shell("/c", `export JIFFYMON_TEST_WORKLOAD=1; exec "$0" hold 256`)
	live.LimitMemory("/c", 64<<20)
	w.Resume()
	w.Wait()
	rec := a.recordsOf(t, "/c")[0]
	live.Remove("/c")

	snapshots := a.Subscribe()
	<-snapshots
	node := (<-snapshots).Node.Metrics
	kills, _ := rec.Metrics.OOMKills.Float()
	peak, _ := rec.Metrics.MemoryPeakBytes.Float()
	kernel, _ := node.OOMKills.Sub(before).Float()
	if !(kills >= 1 && kernel >= kills && peak >= 60<<20) || node.ContainersOOMKills != rec.Metrics.OOMKills {
		t.Errorf("record: %v kills, peak %v; node: %v in containers, %v in all", kills, peak, node.ContainersOOMKills, kernel)
	}
}

func TestRealNetworkNamespaceIsReportedOnce(t *testing.T) {
	live := nodetest.NewCgroups(t)
	for _, tool := range []string{"ip", "unshare", "nsenter", "bash"} {
		if _, err := exec.LookPath(tool); err != nil {
			nodetest.Skip(t, "needs "+tool)
		}
	}
	// Three datagrams of 43 bytes cross a veth pair with both ends inside, and
	// one crosses loopback. After a pause, another pair takes its place and
	// carries a fourth. The sending end comes up last: one that gets its carrier
	// later drops what it is given until a kernel worker starts its queue.
	first := live.Shell("/a", `exec unshare --net bash -ec '
		[ ! -e /proc/sys/net/ipv6 ] || echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
		ip link add name v0 type veth peer name v1; ip address add 192.0.2.1/24 dev v0
		ip link set dev v1 up; ip link set dev v0 up; ip neighbour add 192.0.2.2 lladdr 02:00:00:00:00:01 dev v0
		for i in 1 2 3; do echo >/dev/udp/192.0.2.2/9; done
		ip link set lo up; echo >/dev/udp/127.0.0.1/9
		echo paused; read -r _
		ip link add name w0 type veth peer name w1; ip address add 198.51.100.1/24 dev w0
		ip link set dev w1 up; ip link set dev w0 up; ip neighbour add 198.51.100.2 lladdr 02:00:00:00:00:01 dev w0
		ip link delete v0; echo >/dev/udp/198.51.100.2/9
		read -r _'`)
	first.Resume()
	if first.Line() != "paused" {
		t.Fatal("could not set up a network namespace")
	}
	second := live.Shell("/b", fmt.Sprintf(`exec nsenter --net --target %d sh -c 'echo paused; read -r _'`, first.PID))
	second.Resume()
	second.Line()
	live.Shell("/host", ``)

	a := startAgent(t, live, 100*time.Millisecond)
	sent := func(datagrams int) func(*metric.ContainerMetrics) bool {
		return func(f *metric.ContainerMetrics) bool { return f.Network.TransmitBytes == metric.Of(43*datagrams) }
	}
	silent := func(f *metric.ContainerMetrics) bool { return f.Network == metric.NoNetwork(metric.Unsupported) }
	a.waitFor(t, "/a", sent(3))
	a.waitFor(t, "/b", silent)
	a.waitFor(t, "/host", silent)
	first.Resume()
	a.waitFor(t, "/a", sent(4))
	first.Resume()
	first.Wait()
	a.waitFor(t, "/b", sent(1))
}
