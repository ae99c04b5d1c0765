package top

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gdamore/tcell/v2"
	"pgregory.net/rapid"

	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

func TestMain(m *testing.M) { metrictest.Main(m) }

// smallNode has an application of three containers, one of them inside
// another, and a container with no figures.
func smallNode() *metric.Snapshot {
	container := func(id, app, parent string, cpu, mebibytes, throttled int) metric.Container {
		return metric.Container{
			Identity: metric.Identity{ID: id, Runtime: metric.YARN, App: app, Parent: parent},
			Metrics: metric.ContainerMetrics{
				CPUPerCorePercent: metric.Of(cpu), MemoryFootprintBytes: metric.Of(mebibytes << 20), CPUThrottledPercent: metric.Of(throttled),
			},
		}
	}
	return &metric.Snapshot{Version: metric.Version, Seq: 2, Time: time.Now(), Node: metric.Node{Name: "worker-7"}, Containers: []metric.Container{
		{Identity: metric.Identity{ID: "blind", Runtime: metric.YARN, App: "etl"}, Metrics: metric.ContainerCatalogue().Absent(metric.Denied)},
		container("busy", "etl", "", 300, 10, 40),
		container("idle", "", "", 0, 900, 0),
		container("inner", "etl", "busy", 100, 5, 0),
		container("light", "etl", "", 20, 30, 10),
	}}
}

func topOf(s *metric.Snapshot) *top {
	t := newTop(Options{})
	t.receive(nodeFrame(s, rates{}), nil)
	return t
}

// keys presses each key, with a rendering before it as in the live view. A word
// in capitals is a special key.
func (t *top) keys(text string) {
	special := map[string]tcell.Key{
		"ENTER": tcell.KeyEnter, "ESC": tcell.KeyEscape, "DOWN": tcell.KeyDown, "END": tcell.KeyEnd, "LEFT": tcell.KeyLeft, "RIGHT": tcell.KeyRight, "ERASE": tcell.KeyBackspace,
	}
	for word := range strings.FieldsSeq(text) {
		t.render(80, 24)
		if key, ok := special[word]; ok {
			t.press(tcell.NewEventKey(key, 0, 0))
			continue
		}
		for _, r := range word {
			t.press(tcell.NewEventKey(tcell.KeyRune, r, 0))
		}
	}
}

func (t *top) names() string {
	rows, _ := t.list()
	var names []string
	for _, r := range rows {
		names = append(names, r.cells[0].text)
	}
	return strings.Join(names, ",")
}

// text returns the screen with single spaces between words.
func (t *top) text(width, height int) string {
	var b strings.Builder
	for _, l := range t.render(width, height) {
		fmt.Fprintln(&b, strings.Join(strings.Fields(l.String()), " "))
	}
	return b.String()
}

func wantAll(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in\n%s", want, got)
		}
	}
}

func TestTopSortsFiltersAndGroupsWithTheUnavailableLast(t *testing.T) {
	for keys, want := range map[string]string{
		"":                   "busy,inner,light,idle,blind",
		"r":                  "idle,light,inner,busy,blind",
		"m":                  "idle,light,busy,inner,blind",
		"m r":                "inner,busy,light,idle,blind",
		"LEFT LEFT":          "blind,busy,idle,inner,light",
		"/ LIq ERASE ENTER":  "light,blind",
		"/ li ENTER ESC":     "busy,inner,light,idle,blind",
		"g":                  "etl (4),idle",
		"g / light":          "etl (4)",
		"g ENTER":            "busy,inner,light,blind",
		"g ENTER ESC":        "etl (4),idle",
		"DOWN ENTER m r ESC": "busy,inner,light,idle,blind",
	} {
		top := topOf(smallNode())
		if top.keys(keys); top.names() != want {
			t.Errorf("after %q: got %s, want %s", keys, top.names(), want)
		}
	}
}

func TestTopSumsAnApplicationOnceAndMarksWhatTheSumLacks(t *testing.T) {
	top := topOf(smallNode())
	top.keys("g")
	wantAll(t, top.text(80, 24), "etl (4) yarn 320.0+ ▇ 40.0 40.0Mi+\n")
}

func TestTopSelectionFollowsItsRow(t *testing.T) {
	top, later := topOf(smallNode()), smallNode()
	top.keys("DOWN DOWN")
	later.Containers[4].Metrics.CPUPerCorePercent = metric.Of(999)
	top.receive(nodeFrame(later, rates{}), nil)
	top.keys("ENTER")
	wantAll(t, top.text(80, 24), "id light\n")

	later.Containers = later.Containers[:4]
	top.receive(nodeFrame(later, rates{}), nil)
	wantAll(t, top.text(80, 24), "id light\n", "It has ended")
}

func TestTopDetailsGiveTheReasonForADash(t *testing.T) {
	top := topOf(smallNode())
	top.keys("END ENTER")
	wantAll(t, top.text(80, 100), "id blind\n", "cpu_per_core_percent denied", "denied: the read was refused")
}

func TestTopStaysAtTheEndOfDetailsThatGrow(t *testing.T) {
	view := topOf(smallNode())
	view.enter()
	view.move(tcell.KeyEnd)
	var first, last, total int
	position := func() {
		text := view.text(80, 24)
		if _, err := fmt.Sscanf(text[strings.LastIndex(text, "lines "):], "lines %d-%d of %d", &first, &last, &total); err != nil {
			t.Fatal(err)
		}
	}
	position()
	before := total
	view.frame.open, view.frame.processes = view.open.container.ID, make([]Process, 5)
	if position(); total <= before || last != total {
		t.Errorf("from %d lines to %d, of which the last shown is %d", before, total, last)
	}
	view.move(tcell.KeyUp)
	if position(); last != total-1 {
		t.Errorf("after a step up, the last shown is %d of %d", last, total)
	}
}

func TestTopKeepsTheRowsButNoFigureAfterAFailure(t *testing.T) {
	top := topOf(smallNode())
	top.receive(nil, errors.New("refused\x1b[2J"))
	got := top.text(80, 24)
	if wantAll(t, got, "NOT LIVE: refused\ufffd1b[2J", "busy yarn - ▇ - -\n"); strings.Contains(got, "300") {
		t.Errorf("an old figure is shown:\n%s", got)
	}
}

func TestTopFitsAnyTerminalAndWritesOnlyPrintableText(t *testing.T) {
	keys := rapid.SliceOfN(rapid.SampledFrom(strings.Fields("ENTER ESC DOWN END LEFT RIGHT g i r m ? / a > 日")), 0, 8)
	rapid.Check(t, func(t *rapid.T) {
		s := metrictest.Snapshot().Draw(t, "snapshot")
		for i := range s.Containers { // as a server that is not ours might send it
			s.Containers[i].Name = rapid.SampledFrom(metrictest.HostileNames()).Draw(t, "name")
		}
		top := topOf(s)
		top.keys(strings.Join(keys.Draw(t, "keys"), " "))
		width, height := rapid.IntRange(0, 220).Draw(t, "width"), rapid.IntRange(1, 70).Draw(t, "height")
		lines := top.render(width, height)
		if len(lines) != height {
			t.Fatalf("%d lines", len(lines))
		}
		for i, l := range lines {
			if !printableLine(l.String()) || i >= 5 && width >= 80 && l.width() > width {
				t.Fatalf("line %d, of %d cells, is %q", i, l.width(), l)
			}
		}
	})
}

func printableLine(s string) bool {
	return !slices.ContainsFunc([]rune(s), func(r rune) bool { return !metric.Printable(string(r)) })
}

func TestSparkline(t *testing.T) {
	of := func(numbers ...float64) (points []metric.Value) {
		for _, n := range numbers {
			points = append(points, metric.Of(n))
		}
		return points
	}
	for want, points := range map[string][]metric.Value{
		"▁▂▄▇ ": of(0, 5, 50, 100),
		"▃▄▇  ": of(100, 200, 400),
		"▁▁▁▁▁": of(900, 0, 0, 0, 0, 1),
		"▇ ▁  ": {metric.Of(100), metric.Absent(metric.Stale), metric.Of(0)},
	} {
		if got := sparkline(points, 5); got != want {
			t.Errorf("%v: got %q, want %q", points, got, want)
		}
	}
}

func TestWriteTopWaitsForRatesAndPrintsEveryRowWhole(t *testing.T) {
	first, second := smallNode(), smallNode()
	first.Seq, first.Containers = 1, nil
	second.Containers[1].ID = strings.Repeat("x", 100)
	snapshots := make(chan *metric.Snapshot, 2)
	snapshots <- first
	snapshots <- second
	var out strings.Builder
	if err := Write(t.Context(), &out, &Local{Snapshots: snapshots}, Options{Sort: "memory", Filter: "etl"}); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(out.String()), " ")
	wantAll(t, got, "worker-7 5 containers", "OOM light yarn 20.0", strings.Repeat("x", 100)+" yarn 300.0")
	if strings.Contains(got, "idle") {
		t.Errorf("the filter let idle through: %s", got)
	}
}

// A hangingLister lists one process, and hangs from then on.
type hangingLister struct {
	calls           int
	release, closed chan struct{}
}

func (l *hangingLister) Processes() ([]Process, error) {
	if l.calls++; l.calls > 1 {
		<-l.release
	}
	return []Process{{PID: 4242, Name: "java"}}, nil
}

func (l *hangingLister) Close() { close(l.closed) }

func TestLiveTopSaysWhenAReadHangsAndStillObeysKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		screen := tcell.NewSimulationScreen("")
		if err := screen.Init(); err != nil {
			t.Fatal(err)
		}
		defer screen.Fini()
		shown := func() string {
			synctest.Wait()
			var b strings.Builder
			cells, _, _ := screen.GetContents() // not a copy: the next redraw writes to them
			lock := screen.(sync.Locker)
			lock.Lock()
			defer lock.Unlock()
			for _, c := range cells {
				b.WriteString(string(c.Runes))
			}
			return b.String()
		}
		lister := &hangingLister{release: make(chan struct{}), closed: make(chan struct{})}
		snapshots := make(chan *metric.Snapshot)
		feed := &Local{Snapshots: snapshots, Inspect: func(*metric.Identity) ProcessLister { return lister }}
		top, done := topOf(smallNode()), make(chan struct{})
		top.frame.expires = time.Now().Add(time.Second)
		go func() {
			defer close(done)
			top.run(t.Context(), screen, feed)
		}()

		snapshots <- smallNode()
		wantAll(t, shown(), "300.0")
		screen.InjectKey(tcell.KeyEnter, 0, 0)
		wantAll(t, shown(), "4242", "java")

		snapshots <- smallNode()
		time.Sleep(10 * time.Second)
		if got := shown(); !strings.Contains(got, "NOT LIVE") || strings.Contains(got, "4242") {
			t.Errorf("ten seconds into a hang:\n%s", got)
		}
		screen.InjectKey(tcell.KeyEscape, 0, 0)
		snapshots <- smallNode()
		wantAll(t, shown(), "300.0")

		screen.InjectKey(tcell.KeyRune, 'q', 0)
		<-done
		close(lister.release)
		<-lister.closed
	})
}

func BenchmarkTopFrameOf1000Containers(b *testing.B) {
	s := metrictest.Busy(1000)
	top := topOf(s)
	for b.Loop() {
		top.receive(nodeFrame(s, rates{}), nil)
		top.render(200, 60)
	}
}
