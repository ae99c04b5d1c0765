package history

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/store"
	"jiffymon/metric"
)

func TestMain(m *testing.M) {
	// Their channels must not belong to a bubble of fake time.
	_, _ = decompressor().DecodeAll(compressor().EncodeAll([]byte{0}, nil), nil)
	metrictest.Main(m)
}

var (
	epoch   = time.Date(2026, 1, 31, 3, 0, 0, 0, time.UTC)
	discard = slog.New(slog.DiscardHandler)
)

func at(second int) time.Time { return epoch.Add(time.Duration(second) * time.Second) }

type tb interface {
	Helper()
	Fatal(...any)
}

func must(t tb, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node returns the snapshot of one second. It has every part, and its figures are noisy.
func node(second, containers int) *metric.Snapshot {
	random := rand.New(rand.NewPCG(uint64(second), 1))
	s := &metric.Snapshot{Version: metric.Version, Seq: uint64(second + 1e6), Time: at(second), IntervalSeconds: 1}
	s.Node = metric.Node{Name: "worker-7", BootID: "b", Kernel: "6.1", Windows: []metric.Window{{Seconds: 60, CPU: metric.Summary{Coverage: 0.5, P95: metric.Of(7.25)}}}}
	s.Node.Metrics.CPULogicalCores = metric.Of(8)
	for i := range containers {
		c := metric.Container{Identity: metric.Identity{ID: fmt.Sprintf("c%04d", i), Runtime: metric.Docker, Labels: map[string]string{"k": "v"}}, CPUs: "0-3"}
		m := &c.Metrics
		m.CPUPerCorePercent, m.CPUSeconds = metric.Of(400*random.Float64()), metric.Of(second)
		m.CPUTotalCoresPercent, m.CPUAllocationPercent = m.CPUPerCorePercent.Div(metric.Of(8)), m.CPUPerCorePercent.Mul(metric.Of(10))
		m.MemoryFootprintBytes, m.MemoryLimitBytes = metric.Of(4096*random.IntN(1e5)), metric.Absent(metric.Unlimited)
		m.MemoryUsageBytes = m.MemoryFootprintBytes.Add(metric.Of(1001))
		if i%2 == 1 {
			c.Disks = []metric.Disk{{Device: "dm-0", Stacked: true, Reads: metric.Of(second)}, {Device: "sda", WriteBytes: metric.Of(512 * second)}}
		}
		s.Containers = append(s.Containers, c)
	}
	s.Limits = []metric.Limit{{Cgroup: "/pod", Metrics: metric.LimitMetrics{CPULimitCores: metric.Of(0.25)}}}
	s.GPUs = []metric.GPU{{ID: "GPU-1", Vendor: metric.NVIDIA, Containers: []metric.GPUShare{{ID: "c0000", Percent: metric.Of(second % 100)}}}}
	s.OOMKills = []metric.OOMKill{{ID: "gone", Time: at(-100), Kills: 2, MemoryLimitBytes: metric.Of(1 << 30)}}
	s.Processes = []metric.BusyProcess{{Container: "c0000", PID: 7 + second/50, Name: "java", CPUPercent: metric.Of(50), RSSBytes: metric.Of(4096)}}
	s.Sampler = metric.Sampler{TickSeconds: 0.0125, MissedTicks: uint64(max(0, second/100)), ReadErrors: map[metric.Reason]uint64{metric.Denied: 1}}
	return s
}

func seconds(from, to, containers int) (all []*metric.Snapshot) {
	for second := from; second < to; second++ {
		all = append(all, node(second, containers))
	}
	return all
}

// record runs a recorder over some snapshots, a second of fake time apart.
func record(t *testing.T, opts Options, snapshots []*metric.Snapshot) (stats Stats) {
	t.Helper()

	synctest.Test(t, func(t *testing.T) {
		r, err := Open(opts)
		must(t, err)
		feed := make(chan *metric.Snapshot)
		go func() {
			defer close(feed)
			for _, s := range snapshots {
				feed <- s
				time.Sleep(time.Second)
			}
		}()
		r.Run(t.Context(), feed)
		stats = r.Stats()
	})
	return stats
}

func readAll(t tb, source Source, q Query) (all []*metric.Snapshot) {
	t.Helper()
	must(t, Read(context.Background(), source, q, func(s *metric.Snapshot) error {
		all = append(all, Clone(s))
		return nil
	}))
	return all
}

func expect(t tb, got, want []*metric.Snapshot) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatal("got", len(got), "snapshots, want", len(want))
	}
	for i := range want {
		if err := metrictest.DiffStored(want[i], got[i]); err != nil {
			t.Fatal("snapshot", i, err)
		}
	}
}

// parts is a Source in memory.
type parts []part

func (all parts) parts(_ context.Context, _ Query, visit func(part) error) error {
	for _, p := range all {
		if err := visit(p); err != nil {
			return err
		}
	}
	return nil
}

func TestAnySnapshotsReadBackWithinTheStatedPrecision(t *testing.T) {
	value := rapid.OneOf(rapid.Map(rapid.SampledFrom(metric.Reasons()), metric.Absent), rapid.Map(rapid.Float64(), metric.Of[float64]),
		rapid.Map(rapid.Float64Range(0, 0.01), metric.Of[float64]), rapid.Map(rapid.Float64Range(0, 800), metric.Of[float64]))
	defs := slices.Collect(metric.ContainerCatalogue().All())
	rapid.Check(t, func(t *rapid.T) {
		c := chunker{tier: sampleTier, maxFrames: 7, maxSize: 1 << 20, maxSpan: time.Hour}
		var want []*metric.Snapshot
		s := metrictest.Snapshot().Draw(t, "first")
		for i := range rapid.IntRange(1, 12).Draw(t, "frames") {
			s = Clone(s)
			switch rapid.IntRange(0, 5).Draw(t, "change") {
			case 0:
				s.Containers = append(s.Containers, metrictest.Snapshot().Draw(t, "others").Containers...)
				slices.SortStableFunc(s.Containers, func(a, b metric.Container) int { return strings.Compare(a.ID, b.ID) })
				s.Containers = slices.CompactFunc(s.Containers, func(a, b metric.Container) bool { return a.ID == b.ID })
			case 1:
				s.Containers = slices.DeleteFunc(s.Containers, func(metric.Container) bool { return rapid.Bool().Draw(t, "ends") })
			case 2:
				c.flush()
			}
			for j := range s.Containers {
				for range rapid.IntRange(0, 20).Draw(t, "changes") {
					defs[rapid.IntRange(0, len(defs)-1).Draw(t, "figure")].Set(&s.Containers[j].Metrics, value.Draw(t, "value"))
				}
				if rapid.IntRange(0, 9).Draw(t, "renamed") == 0 {
					s.Containers[j].Name, s.Containers[j].Labels = "", map[string]string{"new": "label"}
				}
			}
			s.Seq, s.Time, s.Containers = uint64(i), at(i), append([]metric.Container{}, s.Containers...)
			c.add(sampleFrame, s)
			want = append(want, s)
		}
		c.flush()
		expect(t, readAll(t, parts(c.take()), Query{}), want)
	})
}

// A field that sameFacts overlooked would keep its first value for a whole chunk.
func TestAChangeToAnyFieldOfASnapshotIsStored(t *testing.T) {
	c := chunker{tier: sampleTier, maxFrames: 1e6, maxSize: 1 << 30, maxSpan: time.Hour}
	s := node(0, 2)
	s.Ended = []metric.Ending{{ID: "ended", End: at(0)}}
	var want []*metric.Snapshot
	var change func(v reflect.Value)
	change = func(v reflect.Value) {
		switch target := v.Addr().Interface().(type) {
		case *metric.Value:
			*target = metric.Of(len(want) + 1)
		case *time.Time:
			*target = target.Add(time.Second)
		case *bool:
			*target = !*target
		default:
			switch v.Kind() {
			case reflect.String:
				v.SetString(v.String() + "x")
			case reflect.Int:
				v.SetInt(v.Int() + 1)
			case reflect.Uint64:
				v.SetUint(v.Uint() + 1)
			case reflect.Float64:
				v.SetFloat(v.Float() + 1)
			case reflect.Map:
				v.Set(reflect.MakeMap(v.Type()))
				v.SetMapIndex(reflect.Zero(v.Type().Key()), reflect.Zero(v.Type().Elem()))
			case reflect.Slice:
				change(v.Index(v.Len() - 1))
				return
			case reflect.Struct:
				for field, value := range v.Fields() {
					if field.Name != "Version" && field.Name != "Backlog" && field.Name != "CountersStart" {
						change(value)
					}
				}
				return
			default:
				t.Fatalf("this test cannot change a %v", v.Type())
			}
		}
		next := Clone(s)
		next.Node.Windows, next.Processes, next.GPUs[0].Containers = slices.Clone(s.Node.Windows), slices.Clone(s.Processes), slices.Clone(s.GPUs[0].Containers)
		next.Containers[1].Disks = slices.Clone(s.Containers[1].Disks)
		c.add(sampleFrame, next)
		want = append(want, next)
	}
	change(reflect.ValueOf(s).Elem())
	c.flush()
	expect(t, readAll(t, parts(c.take()), Query{}), want)
}

func TestEveryFigureOfACatalogueHasItsOwnSlot(t *testing.T) {
	check := func(l layout, slots int) {
		var used []int
		for _, c := range l.columns {
			used = append(used, c.slot)
		}
		if slices.Sort(used); len(slices.Compact(used)) != len(l.columns) || used[0] < 0 || len(used) < slots-1 {
			t.Errorf("%s and the rest have the slots %v of %d", l.columns[0].Key, used, slots)
		}
	}
	check(layoutOf(metric.ContainerCatalogue(), follows{}), len(valuesOf(&metric.ContainerMetrics{})))
	check(layoutOf(metric.NodeCatalogue(), follows{}), len(valuesOf(&metric.NodeMetrics{})))
	var onlyValues func(reflect.Type)
	onlyValues = func(typ reflect.Type) {
		if typ == reflect.TypeFor[metric.Value]() {
			return
		} else if typ.Kind() != reflect.Struct {
			t.Fatalf("valuesOf would take a %v for figures", typ)
		}
		for field := range typ.Fields() {
			onlyValues(field.Type)
		}
	}
	for _, m := range []any{metric.ContainerMetrics{}, metric.NodeMetrics{}, metric.LimitMetrics{}, metric.GPUMetrics{}} {
		onlyValues(reflect.TypeOf(m))
	}
}

func TestAnotherReleasesFiguresAndTablesNeedNoMigration(t *testing.T) {
	later := *containers().(*table[metric.Container])
	later.columns = slices.Clone(later.columns)
	renamed := slices.IndexFunc(later.columns, func(c column) bool { return c.Key == "memory_limit_bytes" })
	later.columns[renamed].Key = "memory_of_the_future"
	novel := *limits().(*table[metric.Limit])
	novel.name = "novelties"
	e := newChunkEncoder([]anyTable{nodes(), &novel, &later})
	e.add(sampleFrame, node(0, 1))
	data := base64.StdEncoding.AppendEncode(nil, e.compress())

	got := readAll(t, parts{{tier: sampleTier, from: epoch.UnixNano(), to: epoch.UnixNano(), data: data}}, Query{})[0]
	if m := &got.Containers[0].Metrics; m.MemoryLimitBytes != metric.Absent(metric.Unsupported) || m.MemoryUsageBytes != node(0, 1).Containers[0].Metrics.MemoryUsageBytes || got.Limits != nil {
		t.Errorf("got %+v", got)
	}
}

var update = flag.Bool("update", false, "write testdata/version1.jsonl")

func TestAPackOfVersion1Opens(t *testing.T) {
	const file = "testdata/version1.jsonl"
	if *update {
		dir := t.TempDir()
		record(t, Options{StateDir: dir}, seconds(0, 12, 2))
		var pack bytes.Buffer
		_, _, err := Pack(t.Context(), &pack, Dir{dir, discard}, Query{})
		must(t, errors.Join(err, os.WriteFile(file, pack.Bytes(), 0o644)))
	}
	expect(t, readAll(t, File{file, discard}, Query{}), seconds(0, 12, 2))
}

func TestARangeIsReadAcrossChunksSegmentsAndRestarts(t *testing.T) {
	opts := Options{StateDir: t.TempDir(), MaxBytes: 4 << 20}
	record(t, opts, seconds(0, 400, 10))
	record(t, opts, seconds(430, 900, 10))
	source := Dir{opts.StateDir, discard}
	if segments, _ := os.ReadDir(sampleTier.dir(opts.StateDir)); len(segments) < 3 {
		t.Fatalf("only %d segments", len(segments))
	}
	expect(t, readAll(t, source, Query{Since: at(170), Until: at(700)}), append(seconds(170, 400, 10), seconds(430, 701, 10)...))
	for _, c := range []struct {
		second int
		side   Direction
		want   int
	}{{181, AtOrBefore, 181}, {420, AtOrBefore, 399}, {420, AtOrAfter, 430}, {1e6, AtOrBefore, 899}, {-5, AtOrAfter, 0}} {
		s, err := Nearest(t.Context(), source, at(c.second), c.side)
		must(t, err)
		expect(t, []*metric.Snapshot{s}, seconds(c.want, c.want+1, 10))
	}
	if s, err := Nearest(t.Context(), source, at(-1), AtOrBefore); s != nil || err != nil {
		t.Errorf("before the start: %v, %v", s, err)
	}
	if first, last, err := Extent(t.Context(), source); !first.Equal(at(0)) || !last.Equal(at(899)) {
		t.Errorf("the extent is %v to %v (%v)", first, last, err)
	}
}

func TestMinutesKeepTheMeanAndThePeakAndOutliveTheSamples(t *testing.T) {
	snapshots := seconds(0, 130, 1)
	for i, s := range snapshots {
		s.Containers[0].Metrics.CPUPerCorePercent = metric.Of(10)
		switch i {
		case 70:
			s.Containers[0].Metrics.CPUPerCorePercent = metric.Of(600)
			s.Containers = append(s.Containers, metric.Container{Identity: metric.Identity{ID: "z-brief"}})
		case 119:
			s.Containers[0].Metrics.CPUPerCorePercent = metric.Absent(metric.Stale)
		}
	}
	opts := Options{StateDir: t.TempDir()}
	record(t, opts, snapshots)
	record(t, opts, seconds(200, 205, 1)) // it sums up the ten seconds that the first left
	source := Dir{opts.StateDir, discard}
	means, peaks := readAll(t, source, Query{Resolution: Means}), readAll(t, source, Query{Resolution: Peaks})
	if len(means) != 3 || len(peaks) != 3 || !means[1].Time.Equal(at(119)) || !means[2].Time.Equal(at(129)) || means[1].IntervalSeconds != 60 {
		t.Fatalf("got %d and %d minutes: %+v", len(means), len(peaks), means)
	}
	mean, peak := &means[1].Containers[0].Metrics, &peaks[1].Containers[0].Metrics
	if mean.CPUPerCorePercent != metric.Of(20) || peak.CPUPerCorePercent != metric.Of(600) || mean.CPUSeconds != metric.Of(119) ||
		mean.MemoryLimitBytes != metric.Absent(metric.Unlimited) || len(means[1].Containers) != 2 || len(means[2].Containers) != 1 {
		t.Errorf("the mean is %+v, and the peak %+v", mean, peak)
	}

	must(t, os.RemoveAll(sampleTier.dir(opts.StateDir)))
	record(t, opts, seconds(300, 302, 1))
	expect(t, readAll(t, source, Query{}), append(means, seconds(300, 302, 1)...))
}

func TestAClockThatIsSetBackKeepsTheOrderOfRecording(t *testing.T) {
	opts := Options{StateDir: t.TempDir()}
	first := slices.Concat(seconds(1000, 1020, 1), seconds(10, 30, 1), seconds(5000, 5010, 1))
	record(t, opts, first)
	record(t, opts, seconds(20, 40, 1)) // a reboot
	source := Dir{opts.StateDir, discard}
	expect(t, readAll(t, source, Query{}), append(first, seconds(20, 40, 1)...))
	expect(t, readAll(t, source, Query{Since: at(25), Until: at(35)}), append(seconds(25, 30, 1), seconds(25, 36, 1)...))
	expect(t, readAll(t, source, Query{Since: at(1010), Until: at(1012)}), seconds(1010, 1013, 1))
}

func sizeOf(t *testing.T, dir string) (size int64) {
	must(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if info, _ := entry.Info(); err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return err
	}))
	return size
}

func TestTheCapIsHardAndTheNewestIsKept(t *testing.T) {
	opts := Options{StateDir: t.TempDir(), MaxBytes: 256 << 10}
	for start := 0; start < 1200; start += 100 {
		stats := record(t, opts, seconds(start, start+100, 20))
		if size := sizeOf(t, sampleTier.dir(opts.StateDir)); size > opts.MaxBytes/2 || stats != (Stats{Bytes: sizeOf(t, opts.StateDir)}) || stats.Bytes > opts.MaxBytes {
			t.Fatalf("the samples take %d bytes; %+v", size, stats)
		}
	}
	kept := readAll(t, Dir{opts.StateDir, discard}, Query{})
	if kept[0].IntervalSeconds != 60 {
		t.Error("no sample was removed")
	}
	expect(t, kept[len(kept)-200:], seconds(1000, 1200, 20))
}

func TestDamageCostsOneChunk(t *testing.T) {
	opts := Options{StateDir: t.TempDir()}
	record(t, opts, seconds(0, 540, 2))
	files, _ := filepath.Glob(filepath.Join(sampleTier.dir(opts.StateDir), "*.jsonl"))
	intact, err := os.ReadFile(files[0])
	must(t, err)
	random, lostAny := rand.New(rand.NewPCG(1, 2)), false
	for range 20 {
		damaged := slices.Clone(intact)
		damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(8)
		must(t, os.WriteFile(files[0], damaged, 0o600))
		var lost []int
		got := readAll(t, Dir{opts.StateDir, discard}, Query{})
		got = slices.DeleteFunc(got, func(s *metric.Snapshot) bool { return s.IntervalSeconds == 60 })
		for second := range 540 {
			if len(got) == 0 || !got[0].Time.Equal(at(second)) {
				lost = append(lost, second)
			} else if got = got[1:]; second%50 == 0 && len(got) > 0 && got[0].Time.Equal(at(second+1)) {
				expect(t, got[:1], seconds(second+1, second+2, 2))
			}
		}
		if lostAny = lostAny || lost != nil; lost != nil && lost[0]/180 != lost[len(lost)-1]/180 {
			t.Fatalf("lost seconds %d to %d", lost[0], lost[len(lost)-1])
		}
	}
	if !lostAny {
		t.Error("no damage was done")
	}
}

func TestAFrameLargerThanALineIsStored(t *testing.T) {
	opts := Options{StateDir: t.TempDir()}
	record(t, opts, seconds(0, 2, 30_000))
	got := readAll(t, Dir{opts.StateDir, discard}, Query{Since: at(1)})
	if want := node(1, 30_000); len(got) != 1 || len(got[0].Containers) != 30_000 || got[0].Containers[29_999].Metrics.MemoryUsageBytes != want.Containers[29_999].Metrics.MemoryUsageBytes {
		t.Errorf("got %d snapshots", len(got))
	}
}

func TestRecordingGoesOnAfterItsFilesAreRemoved(t *testing.T) {
	opts := Options{StateDir: t.TempDir()}

	synctest.Test(t, func(t *testing.T) {
		r, err := Open(opts)
		must(t, err)
		feed := make(chan *metric.Snapshot)
		go func() {
			defer close(feed)
			for second := range 50 {
				feed <- node(second, 1)
				if time.Sleep(time.Second); second == 21 {
					_ = os.RemoveAll(filepath.Join(opts.StateDir, "history"))
				}
			}
		}()
		r.Run(t.Context(), feed)
	})
	expect(t, readAll(t, Dir{opts.StateDir, discard}, Query{Since: at(32)}), seconds(32, 50, 1))
}

func TestAPackOpensElsewhereAndSaysWhatIsWrongWithIt(t *testing.T) {
	opts := Options{StateDir: t.TempDir()}
	record(t, opts, seconds(0, 600, 2))
	var pack bytes.Buffer
	q := Query{Since: at(200), Until: at(400)}
	first, last, err := Pack(t.Context(), &pack, Dir{opts.StateDir, discard}, q)
	if err != nil || !first.Equal(at(180)) || last.Before(at(400)) || last.After(at(406)) {
		t.Fatalf("packed %v to %v: %v", first, last, err)
	}
	var log bytes.Buffer
	open := func(content string) File {
		path := filepath.Join(t.TempDir(), "pack")
		must(t, os.WriteFile(path, []byte(content), 0o600))
		return File{path, slog.New(slog.NewTextHandler(&log, nil))}
	}
	whole := pack.String()
	for _, saved := range []string{whole, strings.ReplaceAll(whole, "\n", "\r\n"), "\ufeff" + whole, strings.TrimSuffix(whole, "\n"), "\n" + whole + "\n\n"} {
		expect(t, readAll(t, open(saved), q), seconds(200, 401, 2))
	}
	if peaks := readAll(t, open(whole), Query{Resolution: Peaks}); len(peaks) != 4 || log.Len() > 0 {
		t.Errorf("its samples give %d minutes, and the log is %s", len(peaks), &log)
	}
	if got := readAll(t, open(whole[:len(whole)/2]), q); len(got) == 0 || !strings.Contains(log.String(), "cut short") {
		t.Errorf("half of it gives %d snapshots, and the log is %s", len(got), &log)
	}
	for content, want := range map[string]string{"": "it is not what", "\x1f\x8b\x08": "unpack it first", strings.Replace(whole, `"version":1`, `"version":2`, 1): store.ErrNewer.Error()} {
		if err := Read(t.Context(), open(content), q, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v", content, err)
		}
	}
}

func TestAHistoryOfALaterVersionIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	must(t, os.MkdirAll(sampleTier.dir(dir), 0o700))
	must(t, os.WriteFile(filepath.Join(sampleTier.dir(dir), "history-0000000000000001.jsonl"), []byte(`{"format":"jiffymon-history","version":2}`+"\n"), 0o600))
	if _, err := Open(Options{StateDir: dir}); !errors.Is(err, store.ErrNewer) {
		t.Errorf("got %v", err)
	}
}

func TestADiskThatIsNearlyFullHoldsTheHistoryAtItsSize(t *testing.T) {
	opts := Options{StateDir: t.TempDir(), MaxBytes: 1 << 20}
	record(t, opts, seconds(0, 600, 10))
	log := tierLog{opts: store.Options{Dir: sampleTier.dir(opts.StateDir), MaxBytes: 1 << 19, MaxAge: math.MaxInt64, Logger: discard}}
	must(t, log.open())
	defer log.close()
	before := log.bytes()
	for i := range 200 {
		must(t, log.append(part{tier: sampleTier, from: int64(i), to: int64(i), data: make([]byte, 1000)}, log.allowance(0)))
		if size := log.bytes(); size > before || size < before/2 {
			t.Fatalf("it had %d bytes, and after %d writes has %d", before, i, size)
		}
	}
}

// FuzzChunk starts from the streams, since a fuzzer would not get through the compression.
func FuzzChunk(f *testing.F) {
	e := newChunkEncoder(tables())
	e.add(sampleFrame, node(0, 2))
	e.add(sampleFrame, node(1, 3))
	f.Add(e.shape, e.tokens, e.text)
	f.Fuzz(func(t *testing.T, shape, tokens, text []byte) {
		data := (&streams{shape, tokens, text}).compress()
		if err := new(chunkDecoder).decode(data, func(frameKind, *metric.Snapshot) error { return nil }); err != nil && !errors.Is(err, errMalformed) {
			t.Error(err)
		}
	})
}

func TestAStopOrAWrongClockAgesNothing(t *testing.T) {
	opts := Options{StateDir: t.TempDir(), MaxBytes: 4 << 20}
	record(t, opts, seconds(0, 400, 10))
	files, _ := filepath.Glob(filepath.Join(opts.StateDir, "history", "*", "*.jsonl"))
	for _, file := range files {
		must(t, os.Chtimes(file, time.Time{}, time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)))
	}
	record(t, opts, seconds(400, 410, 10))
	expect(t, readAll(t, Dir{opts.StateDir, discard}, Query{}), seconds(0, 410, 10))
}

func TestSegmentsGoOnceTheirAgeHasBeenRecorded(t *testing.T) {
	opts := Options{StateDir: t.TempDir(), SampleAge: 10 * time.Minute}
	record(t, opts, seconds(0, 1500, 1))
	kept := slices.DeleteFunc(readAll(t, Dir{opts.StateDir, discard}, Query{}), func(s *metric.Snapshot) bool { return s.IntervalSeconds == 60 })
	if len(kept) < 600 || len(kept) > 600+2*180 {
		t.Errorf("%d samples are kept", len(kept))
	}
}

func TestASnapshotWithAWrongTimeIsNotTheNext(t *testing.T) {
	opts := Options{StateDir: t.TempDir()}
	record(t, opts, slices.Concat(seconds(0, 10, 1), seconds(200_000, 200_001, 1), seconds(11, 30, 1)))
	source := Dir{opts.StateDir, discard}
	next, err := Nearest(t.Context(), source, at(20).Add(1), AtOrAfter)
	must(t, err)
	expect(t, []*metric.Snapshot{next}, seconds(21, 22, 1))
	if s, err := Nearest(t.Context(), source, time.Time{}, AtOrBefore); s != nil || err != nil {
		t.Errorf("before all time: %v, %v", s, err)
	}
}

func TestAnAnswerThatBreaksOffIsResumed(t *testing.T) {
	opts := Options{StateDir: t.TempDir()}
	record(t, opts, seconds(0, 600, 2))
	requests := 0
	flaky := Remote(func(ctx context.Context, _ string, parameters url.Values) (io.ReadCloser, error) {
		var pack bytes.Buffer
		since, err := time.Parse(time.RFC3339, parameters.Get("since"))
		if requests++; err == nil {
			_, _, err = Pack(ctx, &pack, Dir{opts.StateDir, discard}, Query{Since: since})
		}
		if requests < 3 {
			pack.Truncate(pack.Len() * 2 / 3)
		}
		return io.NopCloser(&pack), err
	})
	if expect(t, readAll(t, flaky, Query{}), seconds(0, 600, 2)); requests != 3 {
		t.Errorf("it took %d requests", requests)
	}
}

func TestRoomForTheLedgerCostsTheNewestLastAndHasABound(t *testing.T) {
	opts := Options{StateDir: t.TempDir(), MaxBytes: 4 << 20}
	record(t, opts, seconds(0, 900, 10))
	r, err := Open(opts)
	must(t, err)
	defer r.disk.close()
	for r.samples.log.Segments()+r.minutes.log.Segments() > 2 {
		r.disk.makeRoom()
	}
	r.disk.yielded = maxYield
	r.disk.makeRoom()
	expect(t, readAll(t, Dir{opts.StateDir, discard}, Query{Since: at(890)}), seconds(890, 900, 10))
}
