package table

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rivo/uniseg"
	"pgregory.net/rapid"

	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

func TestMain(m *testing.M) { metrictest.Main(m) }

func TestFormat(t *testing.T) {
	for unit, cases := range map[metric.Unit]map[float64]string{
		metric.Bytes:     {0: "0B", 1023: "1023B", 1024: "1.0Ki", 1<<20 - 1: "1.0Mi", 99.96 * 1024: "100Ki", 3 << 29: "1.5Gi", 1 << 63: "8.0Ei"},
		metric.Mebibytes: {2048: "2.0Gi"},
		metric.Percent:   {0: "0.0", 0.004: "<0.1", 0.05: "<0.1", 0.06: "0.1", 6400: "6400.0"},
		metric.VCores:    {0.001: "<0.01", 5: "5.00"},
		metric.Seconds:   {0: "0.00s", 0.001: "<0.01s", 59.99: "59.99s", 59.999: "1m00s", 3599.6: "1h00m", 90000: "1d01h"},
		metric.Boolean:   {0: "no", 1: "yes"},
		metric.Number:    {12: "12", 0.5: "0.50"},
	} {
		for f, want := range cases {
			if got := Format(metric.Of(f), unit); got != want {
				t.Errorf("%v %s: got %s, want %s", f, unit, got, want)
			}
		}
		if got := Format(metric.Absent(metric.Denied), unit); got != "-" {
			t.Errorf("unavailable %s: got %s", unit, got)
		}
	}
}

func TestTableAlignsAndShortensByTerminalCells(t *testing.T) {
	table := New(Column{Title: "NAME", MinWidth: 6}, Column{Title: "N", Right: true})
	table.Add("日本語の名前です", "1")
	table.Add("e\u0301tude", "22")
	table.Add("\x1b[m", "")
	for width, want := range map[int][]string{
		0:  {"NAME              N", "日本語の名前です  1", "e\u0301tude            22", "\ufffd1b[m             -"},
		13: {"NAME        N", "日…前です   1", "e\u0301tude      22", "\ufffd1b[m       -"},
		1:  {"NAME    N", "…です   1", "e\u0301tude  22", "\ufffd1b[m   -"},
	} {
		if got := table.Lines(width); !slices.Equal(got, want) {
			t.Errorf("width %d:\n%s\nwant:\n%s", width, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func TestWriteTable(t *testing.T) {
	s := &metric.Snapshot{
		Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.Local),
		Node: metric.Node{Name: "worker-7", Metrics: metric.NodeMetrics{
			CPULogicalCores: metric.Of(6), VCores: metric.Of(8), YARNCPULimitPercent: metric.Of(80),
			CPUTotalCoresPercent: metric.Of(51.25), MemoryUsedBytes: metric.Of(4 << 30), MemoryTotalBytes: metric.Of(16 << 30),
		}},
		Containers: []metric.Container{{
			Identity: metric.Identity{ID: strings.Repeat("0f3a", 16), Runtime: metric.Docker},
			Metrics:  metric.ContainerCatalogue().Absent(metric.Denied),
		}, {
			Identity: metric.Identity{ID: "container_e17_1410901177871_0001_01_000005", Runtime: metric.YARN},
			Metrics: metric.ContainerMetrics{
				CPUPerCorePercent: metric.Of(300), CPUTotalCoresPercent: metric.Of(50), CPUYARNCappedPercent: metric.Of(62.5),
				CPUVCores: metric.Of(5), MemoryFootprintBytes: metric.Of(3 << 30), MemoryLimitBytes: metric.Absent(metric.Unlimited),
				Threads: metric.Of(40),
			},
		}},
	}
	const want = `worker-7  03:04:05  CPU 51.2% of 6 cores  memory 4.0Gi of 16.0Gi
CONTAINER                  RUNTIME  CPU% NODE% YARN% VCORES MEMORY LIMIT THREADS
containe…71_0001_01_000005 yarn    300.0  50.0  62.5   5.00  3.0Gi     -      40
0f3a0f3a0f3a               docker      -     -     -      -      -     -       -
(- in CPU%, NODE%, YARN%, VCORES, MEMORY, LIMIT, THREADS: denied)
(- in LIMIT: unlimited)
`
	var out strings.Builder
	if err := WriteSnapshot(&out, s); err != nil || out.String() != want {
		t.Errorf("error %v, table:\n%s", err, &out)
	}
}

func TestOrdinaryTablesFitEightyColumns(t *testing.T) {
	var out strings.Builder
	if err := WriteSnapshot(&out, metrictest.Busy(20)); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(out.String()) {
		if uniseg.StringWidth(line) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestATableHasADashExactlyWhereAFigureIsUnavailable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := metrictest.Snapshot().Filter(func(s *metric.Snapshot) bool { return len(s.Containers) > 0 }).Draw(t, "snapshot")
		s.Containers = s.Containers[:1]
		var out strings.Builder
		if err := WriteSnapshot(&out, s); err != nil {
			t.Fatal(err)
		}
		lines := strings.Split(out.String(), "\n")
		if !metric.Printable(lines[2]) {
			t.Fatalf("unsafe for a terminal: %q", lines[2])
		}
		columns, cells := snapshotColumns(s), strings.Fields(lines[2])
		for i, cell := range cells[len(cells)-len(columns):] {
			if v := columns[i].def.Get(&AsShown(&s.Containers[0]).Metrics); (cell == "-") == v.Available() {
				t.Fatalf("%s is %v and shows as %s", columns[i].title, v, cell)
			}
		}
	})
}
