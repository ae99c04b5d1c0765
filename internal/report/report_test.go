package report

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"jiffymon/internal/advise"
	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

const gib = 1 << 30

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

// job is a YARN container that ended at noon, on a node with 2 vcores to a
// core. It reserved 4 vcores and 8 GiB, and used 1 and 2 with peaks of 3.
func job(id, app string, hours float64, changes ...func(*metric.Record)) metric.Record {
	seconds := hours * 3600
	rec := metric.Record{
		Instance: id, Node: "n1", Complete: true, Start: noon.Add(-time.Duration(seconds) * time.Second), End: noon,
		Identity: metric.Identity{ID: id, Runtime: metric.YARN, App: app, Queue: "etl", User: "ann"},
		Metrics: metric.LifetimeMetrics{
			DurationSeconds: metric.Of(seconds), CPUSeconds: metric.Of(seconds / 2), CPUVCoreSeconds: metric.Of(seconds),
			CPUP95Percent: metric.Of(125), CPUPeakPercent: metric.Of(150), OOMKills: metric.Of(0),
			MemoryByteSeconds: metric.Of(2 * gib * seconds), MemoryPeakFootprintBytes: metric.Of(3.0 * gib), MemoryPeakBytes: metric.Of(8.0 * gib),
			MemoryNeedBytes: metric.Of(3.0 * gib), MemoryNeedMaxBytes: metric.Of(3.0 * gib),
			MemoryLimitBytes: metric.Of(8.0 * gib), AllocatedVCores: metric.Of(4), AllocatedMemoryBytes: metric.Of(8.0 * gib),
		},
	}
	for _, change := range changes {
		change(&rec)
	}
	return rec
}

func sourceOf(records ...metric.Record) Source {
	return func(visit func(*metric.Record) error) error {
		for i := range records {
			if err := visit(&records[i]); err != nil {
				return err
			}
		}
		return nil
	}
}

func reportOf(t *testing.T, opts Options, records ...metric.Record) *Report {
	t.Helper()
	r := New(opts)
	t.Cleanup(r.Close)
	if err := r.Add(sourceOf(records...), nil); err != nil {
		t.Fatal(err)
	}
	return r
}

func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out bytes.Buffer
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func tableOf(t *testing.T, r *Report) string {
	return written(t, func(w io.Writer) error { return r.WriteTable(w, 80) })
}

func groupsOf(t *testing.T, r *Report) (all []*group) {
	t.Helper()
	sorted, err := r.sorted()
	if err == nil {
		err = sorted.each(func(g *group) error {
			all = append(all, g)
			return nil
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// rows returns "name:records" for each group.
func rows(t *testing.T, r *Report) string {
	t.Helper()
	var all []string
	for _, g := range groupsOf(t, r) {
		all = append(all, fmt.Sprint(g.displayName(), ":", g.records))
	}
	return strings.Join(all, " ")
}

func known() []metric.Record {
	return []metric.Record{
		job("a1", "a", 1), job("a2", "a", 0.5, func(r *metric.Record) { r.Complete, r.Metrics.OOMKills = false, metric.Of(2) }),
		job("b1", "b", 10), job("b2", "b", 2, func(r *metric.Record) { r.Metrics.AllocatedVCores = metric.Absent(metric.Denied) }),
		job("c1", "", 1, func(r *metric.Record) { r.Metrics = metric.LifetimeCatalogue().Absent(metric.Gone) }),
	}
}

func TestFiguresAreThoseWorkedOutByHand(t *testing.T) {
	r := reportOf(t, Options{By: ByApp}, known()...)
	_, got, _ := strings.Cut(written(t, r.WriteCSV), "\n")
	if want := `b,yarn,etl,,2,0,1,40,12,30,96,24,72,0,3,3221225472,3,3892314112,1,0,1,0,0,0,0,0,0,0,0,2.5,3221225472,0,0,,,,,,0,0,0,0
a,yarn,etl,,2,1,0,6,1.5,4.5,12,3,9,2,3,3221225472,3,12884901888,0,0,0,0,0,0,0,0,0,0,0,2.5,,0,1,incomplete,oom_killed incomplete,,,,0,0,0,0
,,,,1,0,1,,,,,,,,,,,,1,1,1,1,1,1,1,1,1,1,1,,,1,1,no_figures,no_figures,,,,0,0,0,0
`; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}

	got = tableOf(t, r)
	for _, want := range []string{`APP     RUNS VCORE-H   USED GIB-H   USED         PEAK OOM  UNUSED       SUGGEST
b          2  40.00+  12.00 96.00  24.00   3.00/3.0Gi   0 75%/75%    3.00/3.6Gi
a          2    6.00   1.50 12.00   3.00   3.00/3.0Gi   2 75%/75% 3.00?/12.0Gi?
(none)     1       -      -     -      -          -/-   -     -/-           -/-
(total)    5  46.00+ 13.50+  108+ 27.00+ 3.00+/3.0Gi+  2+ 75%/75%
`, "Records: 5. Incomplete: 1. With no allocation of CPU or of memory: 2.", advise.Rule} {
		if !strings.Contains(got, want) {
			t.Errorf("got\n%swant in it\n%s", got, want)
		}
	}

	var doc struct {
		Total  jsonSums
		Groups []jsonSums
	}
	if err := json.Unmarshal([]byte(written(t, r.WriteJSON)), &doc); err != nil {
		t.Fatal(err)
	}
	const key = "reserved_vcore_hours"
	if none := doc.Groups[2]; doc.Total.Metrics[key] != metric.Of(46) || doc.Total.Missing[key] != 2 || none.Metrics[key].Available() || none.Unavailable[key] != "gone" {
		t.Errorf("got %+v", doc)
	}
}

func TestHoursOfShortJobsStayApart(t *testing.T) {
	for hours, want := range map[float64]string{0: "0.00", 1e-6: "<0.0001", 0.0042: "0.0042", 0.5: "0.50", 1234.5678: "1235"} {
		if got := formatHours(metric.Of(hours)); got != want {
			t.Errorf("%v: got %s, want %s", hours, got, want)
		}
	}
}

func TestIdleContainerIsSuggestedTheSmallestSize(t *testing.T) {
	zero := metric.Of(0)
	f := groupsOf(t, reportOf(t, Options{By: ByApp}, metric.Record{Metrics: metric.LifetimeMetrics{CPUSeconds: zero, CPUVCoreSeconds: zero, CPUP95Percent: zero, MemoryPeakBytes: zero}}))[0].values
	if f[suggestedCPU] != metric.Of(0.1) || f[suggestedMemory] != metric.Of(64<<20) {
		t.Errorf("got %v", f)
	}
}

func TestGroupsKeepNamesakesApart(t *testing.T) {
	pod := func(namespace, node string) metric.Record {
		return job("id", "web", 1, func(r *metric.Record) {
			r.Runtime, r.Name, r.Queue, r.Node, r.User = metric.Kubernetes, "nginx", namespace, node, ""
		})
	}
	for by, want := range map[Grouping]string{
		ByApp:       "prod/web:2 dev/web:1 web:1",
		ByQueue:     "prod:2 dev:1 etl:1",
		ByUser:      "(none):3 ann:1",
		ByContainer: "web/nginx:2 web/nginx:1 y:1",
	} {
		r := reportOf(t, Options{By: by}, pod("prod", "n1"), pod("prod", "n2"), pod("dev", "n1"), job("y", "web", 0.5))
		if got := rows(t, r); got != want {
			t.Errorf("by %s: got %s, want %s", by, got, want)
		}
	}
}

func TestYARNApplicationHasOneRowWhateverItsRecordsKnowOfItsQueue(t *testing.T) {
	unasked := func(r *metric.Record) { r.Queue = "" }
	r := reportOf(t, Options{By: ByApp}, job("a", "web", 1, unasked), job("b", "web", 1), job("c", "web", 1, unasked))
	if got, queue := rows(t, r), groupsOf(t, r)[0].queue; got != "web:3" || queue != "etl" {
		t.Errorf("got %s in the queue %q", got, queue)
	}
}

func TestAdjacentRangesShareNoRecord(t *testing.T) {
	records := []metric.Record{job("early", "", 1, func(r *metric.Record) { r.End = noon.Add(-1) }), job("late", "", 1)}
	for opts, want := range map[*Options]string{
		{By: ByContainer, Until: noon}:        "early:1",
		{By: ByContainer, Since: noon}:        "late:1",
		{By: ByContainer, Since: noon.Add(1)}: "",
	} {
		if got := rows(t, reportOf(t, *opts, records...)); got != want {
			t.Errorf("%+v: got %q, want %q", opts, got, want)
		}
	}
	empty := New(Options{By: ByApp})
	if got := written(t, empty.WriteJSON); !json.Valid([]byte(got)) || !strings.Contains(got, `"used_vcore_hours":0`) || !strings.HasPrefix(tableOf(t, empty), "No container") {
		t.Errorf("got %s", got)
	}
}

func TestHostIsLeftOutForTheContainersInsideIt(t *testing.T) {
	host, guest := job("host", "", 5), job("guest", "", 1, func(r *metric.Record) { r.Parent = "host" })
	nextRun := job("host", "", 0.5, func(r *metric.Record) { r.Start, r.End = noon.Add(time.Hour), noon.Add(2*time.Hour) })
	for _, records := range [][]metric.Record{{guest, host, nextRun}, {host, guest, nextRun}} {
		r := reportOf(t, Options{By: ByContainer}, records...)
		if rows(t, r) != "guest:1 host:1" || r.total.values[usedCPU] != metric.Of(1.5) || !strings.Contains(tableOf(t, r), "other containers': 1.") {
			t.Errorf("got\n%s", tableOf(t, r))
		}
	}
}

func TestOnlyTheRunsThatHeldAContainerAreHosts(t *testing.T) {
	at := func(hour int, id, parent string) metric.Record {
		return job(id, "", 0.5, func(r *metric.Record) {
			r.Parent, r.Start, r.End = parent, r.Start.Add(time.Duration(hour)*time.Hour), r.End.Add(time.Duration(hour)*time.Hour)
		})
	}
	host := func(hour int) metric.Record { return at(hour, "host", "") }
	guest := func(hour int) metric.Record { return at(hour, "guest", "host") }
	others := slices.Repeat([]metric.Record{at(4, "other", "")}, lookAheadBytes/512)
	records := slices.Concat([]metric.Record{host(0), guest(1), host(1), host(2), host(3), guest(3), guest(4)}, others, []metric.Record{host(4), host(5)})
	r := reportOf(t, Options{By: ByContainer}, records...)
	if got := rows(t, r); got != "other:32768 guest:3 host:3" || r.hosts != 3 {
		t.Errorf("got %s, and %d hosts", got, r.hosts)
	}
}

func TestLedgerThatIsGivenTwiceIsRefused(t *testing.T) {
	r := reportOf(t, Options{By: ByApp}, known()...)
	if err := r.Add(sourceOf(known()...), nil); !errors.Is(err, ErrSameLedger) || r.total.records != len(known()) {
		t.Errorf("got %v and %d records", err, r.total.records)
	}
}

func TestNamesStayText(t *testing.T) {
	var records []metric.Record
	for _, name := range append(metrictest.HostileNames(), "=1+1") {
		records = append(records, job(name, name, 1, func(r *metric.Record) { r.Queue, r.Node = name, name }))
	}
	for _, by := range []Grouping{ByApp, ByContainer} {
		r := reportOf(t, Options{By: by}, records...)
		for line := range strings.SplitSeq(tableOf(t, r), "\n") {
			if !metric.Printable(line) {
				t.Errorf("the table has %q", line)
			}
		}
		table, err := csv.NewReader(strings.NewReader(written(t, r.WriteCSV))).ReadAll()
		if err != nil || len(table) != len(groupsOf(t, r))+1 || !json.Valid([]byte(written(t, r.WriteJSON))) {
			t.Fatalf("%d rows of CSV (%v), or the JSON is not valid", len(table), err)
		}
		for _, row := range table {
			if slices.ContainsFunc(row[:4], func(cell string) bool { return strings.IndexAny(cell, "=+-@") == 0 }) {
				t.Errorf("a formula in %q", row[:4])
			}
		}
	}
}

// answers is an API whose function gives the body for a cursor.
type answers func(after int) []byte

func (a answers) Get(_ context.Context, _ string, query url.Values, answer any) error {
	after, _ := strconv.Atoi(query.Get("after"))
	return json.Unmarshal(a(after), answer)
}

func TestAgentIsReadPageByPage(t *testing.T) {
	const total = 2*pageSize + 1
	r := New(Options{By: ByApp})
	err := r.Add(Agent(t.Context(), answers(func(after int) []byte {
		var page []string
		for seq := after + 1; seq <= min(total, after+pageSize); seq++ {
			page = append(page, fmt.Sprintf(`{"seq":%d}`, seq))
		}
		return []byte(`{"finished":[` + strings.Join(page, ",") + `]}`)
	})), nil)
	if err != nil || r.total.records != total {
		t.Errorf("got %d records and %v", r.total.records, err)
	}
	for body, want := range map[string]string{`{"nodes":[]}`: "not that of an agent", `{"finished":[{"seq":2},{"seq":2}]}`: "record 2 after record 2"} {
		if err := New(Options{}).Add(Agent(t.Context(), answers(func(int) []byte { return []byte(body) })), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", body, err)
		}
	}
}

func FuzzAgentAnswer(f *testing.F) {
	records := known()
	for i := range records {
		records[i].Seq = uint64(i + 1)
	}
	seed, _ := json.Marshal(map[string]any{"finished": records})
	f.Add(seed)
	f.Fuzz(func(t *testing.T, body []byte) {
		r := New(Options{By: ByContainer})
		if r.Add(Agent(t.Context(), answers(func(int) []byte { return body })), nil) != nil {
			return
		}
		if _, err := csv.NewReader(strings.NewReader(written(t, r.WriteCSV))).ReadAll(); err != nil {
			t.Error(err)
		}
		if text := tableOf(t, r); strings.ContainsAny(text, "\x1b\r") {
			t.Errorf("the table is %q", text)
		}
	})
}

func TestRecordTextGivesTheReasonForEachGap(t *testing.T) {
	rec := job("make", "", 1, func(r *metric.Record) {
		r.Name, r.Complete, r.Metrics.ExitCode, r.Metrics.MemoryMeanBytes = "make", false, metric.Of(2), metric.Absent(metric.Gone)
	})
	got := written(t, func(w io.Writer) error { return WriteRecordText(w, &rec) })
	for _, want := range []string{"make: exit status 2 after 1h00m", "p95 125.0%", "mean - (gone), peak 8.0Gi", "incomplete"} {
		if !strings.Contains(got, want) {
			t.Errorf("got\n%swant %s", got, want)
		}
	}
}

func TestRecordTextHasNoCaveatButItsNotes(t *testing.T) {
	rec := job("make", "", 1, func(r *metric.Record) { r.Metrics.CPUComplete = metric.Flag(false) })
	plain := written(t, func(w io.Writer) error { return WriteRecordText(w, &rec) })
	noted := written(t, func(w io.Writer) error { return WriteRecordText(w, &rec, "OOM-killed") })
	if strings.Count(plain, "\n") != 5 || noted != plain+"  OOM-killed\n" {
		t.Errorf("got\n%sand with a note\n%s", plain, noted)
	}
}

func TestIdleGPUHoursComeFirst(t *testing.T) {
	withGPUs := func(reserved, usedHours, idleHours float64) func(*metric.Record) {
		return func(r *metric.Record) {
			m := &r.Metrics
			m.AllocatedGPUs, m.GPUSeconds, m.GPUIdleSeconds = metric.Of(reserved), metric.Of(usedHours*3600), metric.Of(idleHours*3600)
		}
	}
	r := reportOf(t, Options{By: ByApp},
		job("c1", "cpu", 100, func(r *metric.Record) {
			r.Metrics.GPUSeconds, r.Metrics.GPUMemoryPeakBytes = metric.Of(0), metric.Of(0)
		}),
		job("t1", "train", 2, withGPUs(4, 7, 1)),
		job("t2", "train", 1),                   // its driver has no GPU, and is not missing from the sums
		job("i1", "idle", 3, withGPUs(2, 0, 5)), // an hour of it went unseen
		job("i2", "idle", 1, func(r *metric.Record) { r.Metrics.AllocatedGPUs = metric.Of(1) }))
	var got []string
	for _, g := range append(groupsOf(t, r), &r.total) {
		got = append(got, strings.Join(append([]string{g.name}, g.cells("", true)[6:9]...), " "))
	}
	if got, want := strings.Join(got, "; "), "idle 7.00 0.00+ 5.00+; train 8.00 7.00 1.00; cpu - - -;  15.00 7.00+ 6.00+"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if table := tableOf(t, r); !strings.Contains(table, "GPU-H") {
		t.Errorf("no GPU-H in\n%s", table)
	}
}

func TestARunningContainerCountsOnceAndRowsFollowWorkloadsAndLabels(t *testing.T) {
	pod := func(name, team string) metric.Record {
		return job(name, name, 1, func(r *metric.Record) {
			r.Runtime, r.Name, r.Labels = metric.Kubernetes, "main", map[string]string{"team": team}
		})
	}
	ended := []metric.Record{pod("bill-29978100-qwrtz", "pay"), pod("bill-29978101-x2x4z", "pay")}
	running := []metric.Record{ended[1], pod("web-0", "shop")} // the first has ended since it was listed
	for by, want := range map[Grouping]string{ByWorkload: "etl/cronjob/bill/main:2 etl/statefulset/web/main:0", "label:team": "pay:2 shop:0"} {
		r := New(Options{By: by})
		if err := r.Add(sourceOf(ended...), running); err != nil || rows(t, r) != want || r.total.running != 1 || r.total.values[reservedCPU] != metric.Of(12) {
			t.Errorf("by %s: got %v\n%s", by, err, tableOf(t, r))
		}
	}
}
