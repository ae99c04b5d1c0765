package diagnose

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

func TestMain(m *testing.M) { metrictest.Main(m) }

// noisyNeighbour has etl rise beside api, while db is steady and build rises elsewhere.
func noisyNeighbour(s *scene) {
	api, db, etl, build := s.add("api", "0-3"), s.add("db", "0-3"), s.add("etl", "0-3"), s.add("build", "4-11")
	s.node.CPULogicalCores = metric.Of(12)
	api.cores, db.cores, etl.cores = 0.5, 1.8, 0.1
	s.run(61)
	etl.cores, build.cores, api.cpuWait = 1.7, 8, 0.41
	s.run(240)
	etl.cores, api.cpuWait = 0.1, 0
	s.run(30)
}

func TestContentionNamesTheNeighbourThatRoseOnTheSameCPUs(t *testing.T) {
	r := ask("", noisyNeighbour)
	expect(t, r.Findings, "cpu_contention api etl", "api waited for CPU 41% of 03:11:01–03:15:01", "etl rose from 0.1 cores to 1.7 cores on the same CPUs", "It was not throttled.")
	if r.Findings[0].Ongoing || len(r.Notes)+len(r.Gaps) > 0 {
		t.Errorf("got %+v", r)
	}
}

func TestAQuestionAboutTheCulpritSaysThatItIsOne(t *testing.T) {
	r := ask("etl", noisyNeighbour)
	if expect(t, r.Findings, ""); len(r.Containers) != 1 || !strings.Contains(strings.Join(r.Notes, ""), "named as a cause in 1 finding") {
		t.Errorf("got %+v", r)
	}
}

func TestASummaryClaimsNoMoreThanIsKnown(t *testing.T) {
	r := ask("api", func(s *scene) {
		api, take := s.add("api", "0"), s.take
		api.cores, api.throttled = 0.2, 0.8
		s.run(30)
		s.actors, s.take = nil, func(snapshot *metric.Snapshot) {
			snapshot.Ended = []metric.Ending{{ID: "api", End: epoch.Add(20 * time.Second), MemoryPeakBytes: metric.Of(40 * mib)}}
			take(snapshot)
		}
		s.run(1)
	})
	for _, phrase := range []string{"at most 10 MiB in a sample", "includes throttling", "ended at 03:10:20 or later", "peak of 40 MiB"} {
		if text := r.Containers[0].Text; !strings.Contains(text, phrase) {
			t.Errorf("no %q in %s", phrase, text)
		}
	}
}

func TestRules(t *testing.T) {
	for name, c := range map[string]struct {
		plot    func(*scene)
		want    string
		phrases []string
	}{
		"steal is nobody's fault": {func(s *scene) {
			api, db := s.add("api", ""), s.add("db", "")
			api.cores, db.cores = 1, 1
			s.run(30)
			s.node.CPUStealPercent, api.cpuWait = metric.Of(30), 0.3
			s.run(30)
		}, "cpu_steal ", []string{"withheld 30%"}},
		"a quota explains its wait": {func(s *scene) {
			api, etl := s.add("api", "0"), s.add("etl", "0")
			api.cores, api.throttled, etl.cores, api.Runtime = 0.2, 0.8, 0.7, metric.Kubernetes
			api.Metrics.CPULimitCores = metric.Of(0.2)
			s.run(30)
		}, "cpu_throttled api", []string{"its own quota of 0.2 cores", "resources.limits.cpu"}},
		"one slow moment is nothing": {func(s *scene) {
			api, etl := s.add("api", "0"), s.add("etl", "0")
			s.run(31)
			api.cpuWait, etl.cores = 0.9, 1
			s.run(4)
			api.cpuWait, etl.cores = 0, 0
			s.run(30)
		}, "", nil},
		"a wait with no neighbour accuses nobody": {func(s *scene) {
			api, etl := s.add("api", "0"), s.add("etl", "1-3")
			s.run(30)
			api.cpuWait, etl.cores = 0.5, 3
			s.run(30)
		}, "cpu_contention api", []string{"no neighbour used much"}},
		"work outside containers": {func(s *scene) {
			api, db := s.add("api", "0-3"), s.add("db", "0-3")
			api.cores, db.cores = 0.4, 1
			s.run(30)
			api.cpuWait, s.node.OutsideCPUPerCorePercent = 0.5, metric.Of(260)
			s.run(30)
		}, "cpu_contention api", []string{"Work outside any container rose", "Limit or move the work outside containers"}},
		"a latecomer's use is of its own life": {func(s *scene) {
			api := s.add("api", "0-3")
			api.cores = 0.4
			s.run(31)
			api.cpuWait, s.node.OutsideCPUPerCorePercent = 0.5, metric.Of(200)
			s.run(15)
			s.add("etl", "0-3").cores = 1.5
			s.run(15)
		}, "cpu_contention api etl", []string{"etl started at 03:10:46 and used 1.5 cores", "Limit or move the work outside containers"}},
		"a host is not blamed for what runs in it": {func(s *scene) {
			api, host, etl := s.add("api", "0"), s.add("host", "0"), s.add("etl", "0")
			etl.Parent, etl.Parents.CPU, api.cores = "host", "host", 0.3
			s.run(30)
			api.cpuWait, host.cores, etl.cores = 0.5, 0.71, 0.7
			s.run(30)
		}, "cpu_contention api etl", nil},
		"without pressure figures, the node's stand in": {func(s *scene) {
			tree, etl := s.add("tree", ""), s.add("etl", "")
			tree.cores, tree.Metrics.CPUPressure, etl.Metrics.CPUPressure = 1, metric.Pressure{}, metric.Pressure{}
			s.run(30)
			etl.cores, s.node.CPUTotalCoresPercent = 3, metric.Of(100)
			s.run(30, func() { s.node.CPUPressure.Some = s.node.CPUPressure.Some.Add(metric.Of(0.8)) })
		}, "cpu_contention  etl", []string{"their own waits are unknown"}},
		"a neighbour on another disk is innocent": {func(s *scene) {
			db, backup, logs := s.add("db", ""), s.add("backup", ""), s.add("logs", "")
			onDisk := func() {
				for a, device := range map[*actor]string{db: "sda", backup: "sdb", logs: "sda"} {
					a.Disks = []metric.Disk{{Device: device, ReadBytes: metric.Of(0), WriteBytes: a.Metrics.IOWriteBytes}}
				}
			}
			db.io, db.ioWait = mib, 0.05
			s.run(30, onDisk)
			db.ioWait, backup.io, logs.io = 0.6, 500*mib, 50*mib
			s.run(30, onDisk)
		}, "io_contention db logs", []string{"on the same disk (sda)"}},
		"a neighbour that does no harm to a disk's user": {func(s *scene) {
			db, backup := s.add("db", ""), s.add("backup", "")
			db.io, db.ioWait = mib, 0.8
			s.run(30)
			backup.io = 50 * mib
			s.run(30)
		}, "", nil},
		"the node runs out of memory": {func(s *scene) {
			db, etl := s.add("db", ""), s.add("etl", "")
			db.memory = 4000 * mib
			s.run(200)
			s.node.MemoryAvailableBytes, db.memoryWait, etl.memory = metric.Of(100*mib), 0.3, 3000*mib
			s.run(15)
			s.kills = []metric.OOMKill{{ID: "db", Time: s.now(), Kills: 1}}
			s.run(30)
		}, "memory_contention db etl, oom_kill db etl", []string{"the node ran out of memory", "etl grew from 10 MiB to 2.9 GiB"}},
		"a kill that no figure explains": {func(s *scene) {
			s.add("db", "")
			s.run(30)
			s.kills = []metric.OOMKill{{ID: "db", Time: s.now()}}
			s.run(5)
		}, "oom_kill db", []string{"The kernel's log says"}},
		"a slow leak": {func(s *scene) {
			api := s.add("api", "")
			api.memory, api.Metrics.MemoryLimitBytes, api.LimitCgroups.Memory = 200*mib, metric.Of(1024*mib), api.Cgroup
			s.run(3601, func() { api.memory += mib / 30 })
		}, "memory_growth api", []string{"by 2 MiB a minute", "6 hours left"}},
		"a sawtooth and a step are no leak": {func(s *scene) {
			jvm, db := s.add("jvm", ""), s.add("db", "")
			jvm.Metrics.MemoryLimitBytes, db.Metrics.MemoryLimitBytes = metric.Of(1024*mib), metric.Of(1024*mib)
			s.run(1800, func() {
				jvm.memory, db.memory = float64(500+s.second%13*20)*mib, float64(min(s.second/400, 1)*600+10)*mib
			})
		}, "", nil},
		"a limit counts the refusals": {func(s *scene) {
			api, etl := s.add("api", ""), s.add("etl", "")
			api.LimitCgroups.PIDs, etl.LimitCgroups.PIDs, api.Metrics.Threads, etl.Metrics.Threads = "/pod", "/pod", metric.Of(5), metric.Of(5)
			s.limits = []metric.Limit{{Cgroup: "/pod", Metrics: metric.LimitMetrics{ThreadsLimit: metric.Of(100), ThreadsRefused: metric.Of(9)}}}
			s.run(30)
			etl.Metrics.Threads, s.limits = metric.Of(95), []metric.Limit{{Cgroup: "/pod", Metrics: metric.LimitMetrics{ThreadsLimit: metric.Of(100), ThreadsRefused: metric.Of(12)}}}
			s.run(10)
		}, "pids_limit api etl, pids_limit etl", []string{"api or a neighbour was refused 3 forks"}},
		"a GPU that is reserved and idle": {func(s *scene) {
			idle, busy, loading, blind := s.add("idle", ""), s.add("busy", ""), s.add("loading", ""), s.add("blind", "")
			for _, a := range s.actors {
				a.Metrics.AllocatedGPUs = metric.Of(2)
			}
			busy.gpus, idle.Metrics.GPUMemoryBytes, blind.Metrics.GPUSeconds = 0.5, metric.Of(4096*mib), metric.Absent(metric.Stale)
			s.run(300)
			loading.gpus = 2
			s.run(1501)
		}, "gpu_idle idle", []string{"1 GPU-hour went unused", "4 GiB of GPU memory"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, ask("", c.plot).Findings, c.want, c.phrases...) })
	}
}

func TestAReportSaysWhatItLacks(t *testing.T) {
	r := ask("tree", func(s *scene) {
		s.add("tree", "").Metrics.IOPressure = metric.Pressure{}
		s.run(20)
		s.second += 600
		s.run(20)
	})
	if len(r.Gaps) != 1 || r.Gaps[0].End.Sub(r.Gaps[0].Start) != 601*time.Second || len(r.Notes) != 1 || !strings.HasPrefix(r.Notes[0], "Waits for I/O could not be judged for tree.") {
		t.Errorf("got %+v", r)
	}
}

func TestAWatcherAnnouncesAFindingOnceAndForgetsIt(t *testing.T) {
	var log bytes.Buffer
	w, wasOngoing := NewWatcher(slog.New(slog.NewTextHandler(&log, nil))), false
	s := newScene(func(s *metric.Snapshot) {
		w.Add(s)
		wasOngoing = wasOngoing || slices.ContainsFunc(w.Findings(), func(f metric.Finding) bool { return f.Ongoing })
	})
	noisyNeighbour(s)
	if expect(t, w.Findings(), "cpu_contention api etl"); !wasOngoing || w.Findings()[0].Ongoing {
		t.Errorf("it was ongoing: %v; it is %+v", wasOngoing, w.Findings())
	}
	s.run(900)
	if len(w.Findings()) > 0 || w.Counts()[metric.KindCPUContention] != 1 || strings.Count(log.String(), "\n") != 1 {
		t.Errorf("it has %v and counts %v; the log is\n%s", w.Findings(), w.Counts(), &log)
	}
}

func TestWhateverTheFiguresAndNamesAHubTakesTheFindings(t *testing.T) {
	found := 0
	rapid.Check(t, func(t *rapid.T) {
		d := NewDetector(func(f metric.Finding) {
			found++
			h := metric.Heartbeat{Version: metric.HeartbeatVersion, AgentID: "a", Seq: 1, Time: epoch, Node: metric.Node{Name: "n"}, Findings: []metric.Finding{f}}
			if err := h.Check(); err != nil || strings.Contains(f.Text, "NaN") || strings.Contains(f.Text, "Inf") {
				t.Fatalf("%v: %+v", err, f)
			}
		})
		first := metrictest.Snapshot().Draw(t, "first")
		both := []*metric.Snapshot{first, metrictest.Snapshot().Draw(t, "second")}
		for i := range 6 {
			s := new(*both[i%2])
			s.Containers = slices.Clone(s.Containers[:min(len(s.Containers), len(first.Containers))])
			s.Seq, s.Time, s.IntervalSeconds = uint64(i+1), epoch.Add(time.Duration(i)*windowLength), 5
			for j := range s.Containers {
				s.Containers[j].Identity = first.Containers[j].Identity
				s.Containers[j].Cgroup = metric.Clean(s.Containers[j].Cgroup)
				s.OOMKills = append(s.OOMKills, metric.OOMKill{ID: s.Containers[j].ID, Time: s.Time})
			}
			d.Add(s)
		}
		d.Finish()
	})
	if found == 0 {
		t.Error("nothing was found")
	}
}

func TestAQuestionThatBeginsInTheMidstOfTroubleNamesNoSteadyNeighbour(t *testing.T) {
	inquiry := NewInquiry(time.Time{}, "")
	noisyNeighbour(newScene(func(s *metric.Snapshot) {
		if s.Seq > 150 {
			inquiry.Add(s)
		}
	}))
	expect(t, inquiry.Report().Findings, "cpu_contention api", "was not examined")
}

func sharedMemory(mebibytes, percent, hits int) []metric.Limit {
	return []metric.Limit{{Cgroup: "/pod", Metrics: metric.LimitMetrics{
		MemoryLimitBytes: metric.Of(mebibytes * mib), MemoryLimitPercent: metric.Of(percent), MemoryLimitHits: metric.Of(hits),
	}}}
}

func TestMisleadingEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		plot    func(*scene)
		want    string
		phrases []string
	}{
		"an old peak at its limit, when the node runs out": {func(s *scene) {
			db, hog := s.add("db", ""), s.add("hog", "")
			db.memory, db.Metrics.MemoryOwnLimitBytes, db.Metrics.MemoryPeakBytes = 1024*mib, metric.Of(4096*mib), metric.Of(4096*mib)
			s.run(200)
			hog.memory, s.node.MemoryAvailableBytes = 6000*mib, metric.Of(80*mib)
			s.run(2)
			s.kills = []metric.OOMKill{{ID: "db", Time: s.now(), MemoryPeakBytes: metric.Of(4096 * mib)}}
			s.run(5)
		}, "oom_kill db hog", []string{"the node ran out"}},
		"a limit above that was nearly empty": {func(s *scene) {
			s.add("db", "")
			s.limits = sharedMemory(6000, 1, 0)
			s.run(100)
			s.kills = []metric.OOMKill{{ID: "db", Time: s.now()}}
			s.run(5)
		}, "oom_kill db", []string{"No limit that the agent sees was full"}},
		"a slow leak, and a large job that had ended": {func(s *scene) {
			db, leak := s.add("db", ""), s.add("leak", "")
			db.memory, s.limits = 1000*mib, sharedMemory(2048, 50, 0)
			s.run(1800, func() { leak.memory += mib / 2 })
			s.add("job", "").memory = 300 * mib
			s.run(3)
			s.actors = s.actors[:2]
			s.run(6)
			s.limits, s.kills = sharedMemory(2048, 99, 7), []metric.OOMKill{{ID: "db", Time: s.now()}}
			s.run(1)
			s.node.MemoryAvailableBytes = metric.Value{}
		}, "oom_kill db leak", nil},
		"the counters of a cgroup's earlier runs": {func(s *scene) {
			api, etl := s.add("api", "0"), s.add("etl", "0")
			api.cores = 0.3
			s.run(100)
			job := s.add("job", "0")
			job.CountersStart, job.Metrics.CPUSeconds, job.Metrics.ThreadsRefused = epoch, metric.Of(5000), metric.Of(9)
			api.cpuWait, etl.cores = 0.5, 0.7
			s.run(30)
		}, "cpu_contention api etl", []string{"etl rose from 0 cores"}},
		"a large steady heap beside a flood of page cache": {func(s *scene) {
			api, db, backup := s.add("api", ""), s.add("db", ""), s.add("backup", "")
			db.memory, s.limits = 1000*mib, sharedMemory(2048, 95, 0)
			s.run(100)
			api.memoryWait, backup.Metrics.MemoryUsageBytes = 0.3, metric.Of(900*mib)
			s.run(30)
		}, "memory_contention api backup", nil},
	} {
		t.Run(name, func(t *testing.T) {
			findings := slices.DeleteFunc(ask("", c.plot).Findings, func(f metric.Finding) bool { return f.Kind == metric.KindMemoryGrowth })
			expect(t, findings, c.want, c.phrases...)
		})
	}
}
