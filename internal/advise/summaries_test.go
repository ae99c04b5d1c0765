package advise

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"jiffymon/internal/usage"
	"jiffymon/metric"
)

type labels = map[string]string

// run lasts ten minutes, has reserved 4 CPUs and 8 GiB, and peaks at one core and so many MiB.
func run(id metric.Identity, end time.Time, mebibytes float64) metric.Record {
	id.ID, id.App = fmt.Sprint(id.Workload, end), fmt.Sprint(end)
	peak := metric.Of(mebibytes * mib)
	return metric.Record{Instance: id.ID, Identity: id, Start: end.Add(-10 * time.Minute), End: end, Complete: true, Metrics: metric.LifetimeMetrics{
		DurationSeconds: metric.Of(600), ExitCode: metric.Of(0), CPUSeconds: metric.Of(300), CPUVCoreSeconds: metric.Of(300), CPUP95Percent: metric.Of(100), CPUPeakPercent: metric.Of(102),
		MemoryNeedBytes: peak, MemoryNeedMaxBytes: peak, MemoryPeakBytes: peak, MemoryLimitBytes: metric.Of(8192.0 * mib), OOMKills: metric.Of(0),
		AllocatedVCores: metric.Of(4), AllocatedMemoryBytes: metric.Of(8192.0 * mib),
	}}
}

func pastOf(records []metric.Record) Past {
	return PastOf(usage.OfNode(usage.NoBatches, func(visit func(*metric.Record) error) error {
		for i := range records {
			if err := visit(&records[i]); err != nil {
				return err
			}
		}
		return nil
	}), usage.Query{})
}

// fiveRuns are a week apart, and the second has the peak.
func fiveRuns(runtime metric.Runtime, l labels, change func(*metric.LifetimeMetrics)) (records []metric.Record) {
	for i, peak := range []float64{400, 1000, 400, 400, 400} {
		records = append(records, run(metric.Identity{Runtime: runtime, Workload: "w", Labels: l}, dayAt(7*i).Add(time.Hour), peak))
		if change != nil {
			change(&records[i].Metrics)
		}
	}
	return records
}

func TestAdviceSpeaksEachSchedulersSettings(t *testing.T) {
	const heap6g = "6442450944"
	yarn := func(framework, role, heap string, more ...string) labels {
		id := metric.Identity{Labels: labels{metric.LabelFramework: framework, metric.LabelRole: role, metric.LabelJVMHeap: heap}}
		id.Label(more...)
		return id.Labels
	}
	for _, c := range []struct {
		runtime metric.Runtime
		labels  labels
		want    string
	}{
		{metric.Kubernetes, nil, "resources:|  requests:|    cpu: 1224m|    memory: 1200Mi"},
		{metric.Kubernetes, labels{metric.LabelMemoryLimit: "8Gi", metric.LabelCPULimit: "4"}, "resources:|  requests:|    cpu: 1224m|    memory: 1200Mi|  limits:|    cpu: 4000m|    memory: 1200Mi"},
		{metric.Kubernetes, labels{metric.LabelMemoryLimit: "16Gi"}, "resources:|  requests:|    cpu: 1224m|    memory: 1200Mi|  limits:|    memory: 16384Mi"},
		// A limit below the heap would be a kill in waiting, and one that the heap follows would shrink it.
		{metric.Kubernetes, labels{metric.LabelJVMHeap: "4294967296"}, "# With -Xmx1504m, 1880 MiB would do.|resources:|  requests:|    cpu: 1224m|    memory: 5120Mi"},
		{metric.Kubernetes, labels{metric.LabelJVMHeap: "25%"}, "# With -Xmx1504m, 1880 MiB would do.|resources:|  requests:|    cpu: 1224m|    memory: 6016Mi"},
		{metric.Kubernetes, labels{metric.LabelJVMHeap: metric.UnseenHeap}, "# With -Xmx1504m, 1880 MiB would do.|resources:|  requests:|    cpu: 1224m|    memory: 8192Mi"},
		{metric.Slurm, nil, "#SBATCH --cpus-per-task=1|#SBATCH --mem=1200M"},
		{metric.Systemd, nil, "[Service]|MemoryMax=1200M|# It has no quota. If you want one: CPUQuota=123%"},
		{metric.Docker, labels{metric.LabelComposeService: "db"}, "deploy:|  resources:|    limits:|      memory: 1200M"},
		{metric.YARN, yarn("mapreduce", "map", heap6g), "mapreduce.map.memory.mb=2048|mapreduce.map.cpu.vcores=1|mapreduce.map.java.opts=-Xmx1504m"},
		{metric.YARN, yarn("mapreduce", "reduce", "838860800", metric.LabelMemoryStep, "256"), "mapreduce.reduce.memory.mb=1280|mapreduce.reduce.cpu.vcores=1|mapreduce.reduce.java.opts=-Xmx800m"},
		{metric.YARN, yarn("mapreduce", "map", heap6g, metric.LabelVirtualRatio, "2.1"),
			"# With yarn.nodemanager.vmem-check-enabled off, 1880 MiB would do.|mapreduce.map.memory.mb=2048|mapreduce.map.cpu.vcores=1|mapreduce.map.java.opts=-Xmx1504m"},
		{metric.YARN, yarn("spark", "executor", heap6g),
			"spark.executor.memory=1504m|spark.executor.memoryOverhead=544m|# Spark adds any off-heap and PySpark memory that you set, which this includes already."},
		{metric.YARN, labels{metric.LabelRole: "worker"}, "# Ask YARN for 2048 MB and 1 vcores."},
	} {
		a := advised(t, pastOf(fiveRuns(c.runtime, c.labels, nil)), 0.01)
		if w := a.Workloads[0]; len(a.Workloads) != 1 || w.Runs != metric.Of(5) || w.Per != PerRun || w.Memory().Doubts&usage.Uncalibrated == 0 || strings.Join(w.Settings, "|") != c.want {
			t.Errorf("%s %v:\ngot  %s\nwant %s\nfrom %+v", c.runtime, c.labels, strings.Join(w.Settings, "|"), c.want, w)
		}
	}
}

func TestARunThatWasHeldBackIsOnlyALowerBound(t *testing.T) {
	killed := fiveRuns(metric.Kubernetes, nil, nil)
	m := &killed[3].Metrics
	m.OOMKills, m.MemoryLimitBytes, m.MemoryPeakBytes = metric.Of(1), metric.Of(2000*mib), metric.Of(2000*mib)
	if w := advised(t, pastOf(killed), 0.01).Workloads[0]; w.Memory().Least != metric.Of(2000*mib) || w.Memory().Advised != metric.Of(3000.0*mib) || w.Memory().Doubts&usage.OOMKilled == 0 {
		t.Errorf("killed: %+v", w)
	}
	overAllocation := fiveRuns(metric.YARN, nil, func(m *metric.LifetimeMetrics) {
		m.ExitCode, m.AllocatedMemoryBytes = metric.Of(143), metric.Of(900*mib)
	})
	if w := advised(t, pastOf(overAllocation), 0.01).Workloads[0]; w.Memory().Least != metric.Of(1000*mib) {
		t.Errorf("ended by the NodeManager: %+v", w)
	}
	throttled := fiveRuns(metric.Kubernetes, nil, func(m *metric.LifetimeMetrics) {
		m.CPULimitCores, m.CPUPeriods, m.CPUThrottledPeriods = metric.Of(1), metric.Of(100), metric.Of(40)
	})
	if w := advised(t, pastOf(throttled), 0.01).Workloads[0]; w.CPU().Least != metric.Of(1) || w.CPU().Advised != metric.Of(1.5) || w.ThrottledPercent != metric.Of(40) {
		t.Errorf("throttled: %+v", w)
	}
	failed := fiveRuns(metric.Slurm, nil, func(m *metric.LifetimeMetrics) { m.ExitCode = metric.Of(1) })
	if w := advised(t, pastOf(failed), 0.01).Workloads[0]; w.Memory().Doubts&usage.OnlyFailures == 0 {
		t.Errorf("failed: %+v", w)
	}
}

func TestTheStatedRiskComesTrueForRuns(t *testing.T) {
	var records []metric.Record
	random := rand.New(rand.NewPCG(1, 6))
	for n := range 50 {
		for w := range 200 {
			id := metric.Identity{Runtime: metric.Slurm, Workload: fmt.Sprint(w)}
			records = append(records, run(id, epoch.Add(time.Duration(n*(1+w%30))*time.Hour), float64(100+10*w)*math.Exp(0.2*random.NormFloat64())))
		}
	}
	b, err := Replay(pastOf(records), Options{Risk: 0.02})
	if err != nil {
		t.Fatal(err)
	}
	if ours := b.Rules[1]; ours.Per != PerRun || ours.Periods != 45*200 || !(math.Abs(math.Log(number(ours.Overrun)/2)) < math.Log(1.4)) {
		t.Errorf("got %+v", ours)
	}
}

func TestSavingsAreInMoneyAndGapsAreNamed(t *testing.T) {
	records := append(fiveRuns(metric.Slurm, nil, nil), run(metric.Identity{Runtime: metric.YARN}, epoch, 1))
	a, err := Advise(pastOf(records), Options{Risk: 0.01, Prices: usage.Prices{CoreHour: 6, Currency: "EUR"}})
	var out strings.Builder
	if err != nil || a.WriteTable(&out, 80) != nil {
		t.Fatal(err)
	}
	// Three cores less for 50 minutes.
	for _, want := range []string{"w        5 runs 4.00 1.02      1?  8.0Gi 1000Mi 1200Mi? 15.00", "# w: 5 runs (uncalibrated)\n#SBATCH", "in EUR", "Some yarn containers have no workload"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("want %q in\n%s", want, &out)
		}
	}
}

// serviceOf has a day for each peak in MiB, all with one setup.
func serviceOf(runtime metric.Runtime, peaks []float64, setup string) Past {
	return PastOf(func(_ usage.Query, visit func(*usage.Entry) error) (usage.Coverage, error) {
		for day, peak := range peaks {
			e := &usage.Entry{Key: usage.Key{Workload: "w", Runtime: runtime}, Day: usage.DayOf(dayAt(day))}
			e.Summary = usage.OfRunning(new(run(metric.Identity{}, dayAt(day).Add(23*time.Hour), peak)))
			e.Samples.Add(1, 100, usage.Coarse)
			e.Setup = setup
			if err := visit(e); err != nil {
				return usage.Coverage{}, err
			}
		}
		return usage.Coverage{}, nil
	}, usage.Query{})
}

func TestALimitHoldsEveryEarlierPeak(t *testing.T) {
	peaks := append([]float64{3000}, slices.Repeat([]float64{1000}, 10)...)
	for runtime, want := range map[metric.Runtime]string{
		metric.Kubernetes: "memory: 1200Mi|  limits:|    memory: 3300Mi", metric.Systemd: "1200 MiB would do.|[Service]|MemoryMax=3300M", metric.Docker: "--memory=3300m",
	} {
		w := advised(t, serviceOf(runtime, peaks, metric.LabelMemoryLimit+"=8Gi"), 0.01).Workloads[0]
		if got := strings.Join(w.Settings, "|"); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", runtime, got, want)
		}
	}
}

func TestAJobOfManyDaysIsSizedByTheRun(t *testing.T) {
	records := fiveRuns(metric.Slurm, nil, func(m *metric.LifetimeMetrics) { m.DurationSeconds = metric.Of(3 * usage.DaySeconds) })
	if w := advised(t, pastOf(records), 0.01).Workloads[0]; w.Per != PerRun || w.Memory().Advised != metric.Of(1200*mib) {
		t.Errorf("got %+v", w)
	}
}

func TestARemovedLimitStaysRemoved(t *testing.T) {
	records := fiveRuns(metric.Kubernetes, nil, nil)
	records[0].Labels = labels{metric.LabelMemoryLimit: "8Gi"}
	if got := advised(t, pastOf(records), 0.01).Workloads[0].Settings; slices.Contains(got, "  limits:") || got == nil {
		t.Errorf("got %q", got)
	}
}

func TestAContainerOverItsVirtualLimitGetsMore(t *testing.T) {
	r := &request{cpu: &Sizing{Advised: metric.Of(1)}, memory: &Sizing{Advised: metric.Of(500 * mib), Reserved: metric.Of(1024 * mib)}, setup: url.Values{metric.LabelVirtualRatio: {"2"}}}
	if r.yarn(metric.Of(3000 * mib)); r.memory.Advised != metric.Of(2048*mib) {
		t.Errorf("got %q", r.lines)
	}
}
