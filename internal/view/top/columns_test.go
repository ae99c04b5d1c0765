package top

import (
	"slices"
	"strings"
	"testing"
	"time"

	"jiffymon/metric"
)

// pods is a node without YARN, whose two containers are in one pod and in no trouble.
func pods() *metric.Snapshot {
	s := &metric.Snapshot{Version: metric.Version, Seq: 1, Time: time.Unix(1e9, 0), IntervalSeconds: 1}
	s.Node.Metrics.YARNCPULimitPercent = metric.Of(100)
	zero := metric.Of(0)
	for i, name := range []string{"application", "proxy"} {
		s.Containers = append(s.Containers, metric.Container{
			Identity:     metric.Identity{ID: name, Runtime: metric.Kubernetes, App: "checkout-7d9c5b6f4-x2x9z", Name: name, Queue: "shop"},
			LimitCgroups: metric.LimitCgroups{CPU: "/pod", Memory: "/pod/" + name},
			Metrics: metric.ContainerMetrics{
				CPUPerCorePercent: metric.Of(80 - 40*i), CPUTotalCoresPercent: metric.Of(10 - 5*i), CPUYARNCappedPercent: metric.Of(10 - 5*i),
				CPULimitCores: metric.Of(2), CPUThrottledPercent: zero, MemoryFootprintBytes: metric.Of(1 << 20), MemoryLimitBytes: metric.Of(1 << 30),
				OOMKills: zero, IOReadBytes: zero, IOWriteBytes: zero, StartTimeSeconds: metric.Of(1),
			},
		})
	}
	return s
}

func (t *top) headings(width int) string {
	lines, _ := t.listLines(width)
	return strings.Join(strings.Fields(lines[0].String()), " ")
}

func TestColumnsAreThoseThatDifferOnThisNode(t *testing.T) {
	asYARN := func(limit int) func(*metric.Snapshot) {
		return func(s *metric.Snapshot) {
			s.Node.Metrics.YARNCPULimitPercent = metric.Of(limit)
			for i := range s.Containers {
				c := &s.Containers[i]
				c.Runtime, c.Metrics.CPULimitCores, c.Metrics.MemoryLimitBytes, c.Metrics.AllocatedMemoryBytes = metric.YARN, metric.Value{}, metric.Value{}, metric.Of(1<<30)
			}
		}
	}
	for name, c := range map[string]struct {
		change func(*metric.Snapshot)
		width  int
		want   string
	}{
		"calm":       {func(*metric.Snapshot) {}, 80, "NAME CPU%▼ TREND CPULIM MEM LIMIT"},
		"calm, wide": {func(*metric.Snapshot) {}, 160, "NAME RUNTIME QUEUE CPU%▼ TREND NODE% CPULIM THRT% MEM LIMIT OOM READ/s WRITE/s"},
		"a kill":     {func(s *metric.Snapshot) { s.Containers[1].Metrics.OOMKills = metric.Of(1) }, 80, "NAME CPU%▼ TREND CPULIM MEM LIMIT OOM"},
		"throttled":  {func(s *metric.Snapshot) { s.Containers[1].Metrics.CPUThrottledPercent = metric.Of(30) }, 60, "NAME CPU%▼ TREND THRT% MEM LIMIT"},
		"namesakes":  {func(s *metric.Snapshot) { s.Containers[1].Name, s.Containers[1].Queue = "application", "test" }, 80, "NAME QUEUE CPU%▼ TREND CPULIM MEM LIMIT"},
		"YARN's 80%": {asYARN(80), 80, "NAME CPU%▼ TREND YARN% THRT% MEM RESVD OOM READ/s"},
		"YARN's all": {asYARN(100), 80, "NAME CPU%▼ TREND NODE% THRT% MEM RESVD OOM READ/s"},
	} {
		s := pods()
		c.change(s)
		if got := topOf(s).headings(c.width); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAColumnStaysForAMinuteAfterItHadSomethingToShow(t *testing.T) {
	s := pods()
	s.Containers[0].Metrics.CPUThrottledPercent = metric.Of(30)
	top := topOf(s)
	for _, after := range []time.Duration{time.Second, interestLasts, interestLasts + time.Second} {
		calm := pods()
		calm.Time = calm.Time.Add(after)
		top.receive(nodeFrame(calm, rates{}), nil)
		if got := top.headings(80); strings.Contains(got, "THRT%") != (after <= interestLasts) {
			t.Errorf("after %v: %s", after, got)
		}
	}
}

func TestTheArrowsReachColumnsThatHadNoRoom(t *testing.T) {
	top := topOf(pods())
	for heading := range strings.FieldsSeq("TREND▼ NODE%▼ CPULIM▼ THRT%▼ MEM▼ LIMIT▼ OOM▼ READ/s▼ WRITE/s▼ NAME▲ RUNTIME▲ QUEUE▲ CPU%▼") {
		top.keys("RIGHT")
		wantAll(t, top.headings(80), heading)
	}
}

func TestEveryNameAndHeadingIsASortKey(t *testing.T) {
	for _, fields := range [][]field{containerFields(), nodeFields(), appFields(), queueFields()} {
		for i, f := range fields {
			if findField(fields, f.name) != i || findField(fields, f.title) != i || !IsSortKey(strings.ToLower(f.title)) || !slices.Contains(SortNames(), f.name) {
				t.Errorf("%s, or %s, does not pick its column", f.name, f.title)
			}
		}
	}
	for text, want := range map[string]string{"node": "cpu", "NODE": "name", "mem": "memory", "mem%": "memory-percent", "wait": "pressure"} {
		if got := (&sheet{fields: nodeFields()}).usable(order{name: text}).name; got != want {
			t.Errorf("among nodes %s is %s, want %s", text, got, want)
		}
	}
}

func TestTheTrendSortsByItsMean(t *testing.T) {
	top, later := topOf(pods()), pods()
	later.Time, later.Containers[0].Metrics.CPUPerCorePercent = later.Time.Add(time.Second), metric.Of(30)
	for range 5 { // a frame that comes again is no new point
		top.receive(nodeFrame(later, rates{}), nil)
	}
	byCPU := top.selectedRow().container.ID
	if top.keys("RIGHT"); byCPU != "proxy" || top.selectedRow().container.ID != "application" {
		t.Errorf("the first is %s by CPU, and by trend the rows are %s", byCPU, top.names())
	}
}

func TestAPodsSharedLimitAndItsNetworkCountOnce(t *testing.T) {
	s := pods()
	s.Containers[0].Metrics.Network.ReceiveBytes = metric.Of(2048)
	apps := containerSheet(s, rates{map[string]traffic{"application": {bytes: [4]metric.Value{2: metric.Of(0)}}}, time.Second}).byApp()
	for name, want := range map[string]string{"cpu-limit": "2.00", "limit": "2.0Gi", "receive": "2.0Ki", "transmit": "-"} {
		if i := apps.index(name); apps.rows[0].cells[i].format(&apps.fields[i]) != want {
			t.Errorf("%s: got %+v, want %s", name, apps.rows[0].cells[i], want)
		}
	}
}

func TestTheHeaderNamesOOMKillsThatHaveNoRow(t *testing.T) {
	s := pods()
	s.OOMKills = []metric.OOMKill{{ID: "/a\x1b", Time: s.Time.Add(-time.Minute)}, {ID: "1", Runtime: metric.Kubernetes, App: "etl-0", Name: "spark", Time: s.Time}}
	wantAll(t, topOf(s).text(80, 24), "OOM kills in the last 15 minutes: etl-0/spark, /a\ufffd1b\n")
}

func TestAGroupsLimitIsThatOfItsPodIfThatEnclosesTheOthers(t *testing.T) {
	s := pods()
	s.Containers[1].LimitCgroups.Memory, s.Containers[1].Metrics.MemoryLimitBytes = "/pod", metric.Of(3<<29)
	top := topOf(s)
	top.keys("g")
	wantAll(t, top.text(120, 10), " 1.5Gi ")
}
