package procfs

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

const mib = 1 << 20

// mapVariable makes the test binary a workload that maps the file named in it.
const mapVariable = "JIFFYMON_TEST_MAP"

func mapAndWait(path string) {
	file, _ := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	_ = file.Truncate(64 * mib)
	memory, _ := unix.Mmap(int(file.Fd()), 0, 64*mib, unix.PROT_READ, unix.MAP_SHARED)
	for i := 0; i < len(memory); i += os.Getpagesize() {
		if memory[i] != 0 {
			os.Exit(1)
		}
	}
	fmt.Println("ready")
	time.Sleep(5 * time.Minute)
	os.Exit(0)
}

// forks returns a script in which four children do something with the 64 MiB
// that their parent filled before it forked them.
func forks(child, parent string) string {
	return `exec perl -e '$| = 1; sub fill { $_[0] .= "x" x 65536 for 1..1024 } fill($x);
		for (1..4) { next if fork; ` + child + `; print "ready\n"; sleep 300; exit } ` + parent + `; print "ready\n"; sleep 300'`
}

func TestRealSharedPagesCountOnce(t *testing.T) {
	dir := t.TempDir()
	maps := func(file string) string {
		return `for i in 1 2 3 4; do ` + mapVariable + `="` + dir + `/` + file + `" "$0" & done; echo ready; wait`
	}
	const unknown = 0
	for name, c := range map[string]struct {
		script            string
		walked, estimated float64 // in blocks of 64 MiB
	}{
		"forks":                          {forks(``, ``), 1, 1},
		"forks with memory of their own": {forks(`fill($y)`, ``), 5, 5},
		"forks that write":               {forks(`$x =~ tr/x/y/`, ``), 5, unknown},
		"forks of a parent that frees":   {forks(``, `undef $x`), 1, 1},
		"one file":                       {maps("shared"), 1, 1},
		"a file each":                    {maps("own$i"), 4, 1}, // which statm cannot tell from one file
	} {
		t.Run(name, func(t *testing.T) {
			w := nodetest.Shell(t, c.script)
			w.Resume()
			for range 5 {
				if w.Line() != "ready" {
					t.Fatal("the workload failed")
				}
			}
			for _, mayWalk := range []bool{true, false} {
				tracker := open(t, "/proc").NewTracker(time.Minute)
				defer tracker.Close()
				want := c.walked
				if !mayWalk {
					tracker.walker.withinBudget, want = time.Now().Add(time.Hour), c.estimated
				}
				tree := tracker.NewTree()
				tree.Add(w.PID)
				tree.WantFootprint()
				tracker.Update() // one is enough
				u := tree.Usage()
				bytes, known := u.FootprintBytes.Float()
				rss, _ := u.RSSBytes.Float()
				// The programs themselves take less than a block, but for the race detector's memory.
				for _, m := range tree.members {
					if m.statm.mapped*tracker.fs.pageSize >= 64*mib {
						bytes -= float64(m.statm.anonymous() * tracker.fs.pageSize)
					}
				}
				if blocks := math.Floor(bytes / (64 * mib)); rss < 4*64*mib || known == (want == unknown) || known && blocks != want {
					t.Errorf("with walks %v: the footprint is %v and RSS %v, want %v blocks", mayWalk, u.FootprintBytes, u.RSSBytes, want)
				}
			}
		})
	}
}

func TestRealForksAndExitsGiveNoFalsePeak(t *testing.T) {
	w := nodetest.Shell(t, `exec perl -e '$x .= "x" x 65536 for 1..1024;
		for (1..15) { for (1..6) { fork or select(undef, undef, undef, 0.005 * $_), exit } 1 while wait > 0; system "true" }'`)
	tracker, tree := follow(t, w.PID)
	var peak, peakRSS float64
	w.Resume()
	w.Until(time.Millisecond, func() {
		tracker.walker.withinBudget = time.Time{} // every walk is a chance to go wrong
		tree.WantFootprint()
		tracker.Update()
		if bytes, ok := tree.Usage().FootprintBytes.Float(); ok {
			rss, _ := tree.Usage().RSSBytes.Float()
			peak, peakRSS = max(peak, bytes), max(peakRSS, rss)
		}
	})
	if peak < 64*mib || peak > 80*mib || peakRSS < 128*mib {
		t.Errorf("the footprint peaked at %.0f MiB, and RSS at %.0f", peak/mib, peakRSS/mib)
	}
}

func TestRealTreeIsWalkedAgainOnlyWhenItsSharingChanges(t *testing.T) {
	w := nodetest.Shell(t, `exec perl -e '$| = 1; $x .= "x" x 65536 for 1..1024;
		if (!fork) { print "forked\n"; <STDIN>; $x =~ tr/x/y/; print "written\n"; <STDIN>; exit } wait; print "reaped\n"; <STDIN>'`)
	tracker, tree := follow(t, w.PID)
	for _, blocks := range []float64{1, 2, 1} {
		w.Resume()
		event := w.Line()
		tracker.walker.withinBudget = time.Time{}
		var walked uint64
		for i := range 3 {
			tree.WantFootprint()
			if tracker.Update(); i == 0 {
				walked = tree.footprint.round
			}
			if bytes, _ := tree.Usage().FootprintBytes.Float(); math.Floor(bytes/(64*mib)) != blocks || tree.footprint.round != walked {
				t.Fatalf("%s, update %d: %.0f MiB, walked in round %d and then %d", event, i, bytes/mib, walked, tree.footprint.round)
			}
		}
	}
}

// A mapper is a process of a fixture with its memory, in KiB.
type mapper struct {
	pid, parent       int
	forked            bool
	anonymous, mapped uint64
	smaps             nodetest.Files
}

func (r *rig) footprint(mappers ...mapper) string {
	r.tracker.fs.pageSize = 1024
	for _, m := range mappers {
		rss := m.anonymous + m.mapped
		stat := proc{PID: m.pid, PPID: m.parent, RSSPages: rss}.String()
		if m.forked {
			stat = strings.Replace(stat, " 4194304 ", " 4194368 ", 1)
		}
		r.Write(strconv.Itoa(m.pid), nodetest.Files{"stat": stat, "statm": fmt.Sprintln(999999, rss, m.mapped, 0, 0, 0, 0)})
		r.Write(strconv.Itoa(m.pid), m.smaps)
	}
	r.tree.WantFootprint()
	r.tracker.Update()
	return r.tree.Usage().FootprintBytes.Div(metric.Of(1024)).String()
}

func mapping(rss, pss, private int) string {
	return fmt.Sprintf("00400000-7ffe0000 ---p 00000000 00:00 0  /a file\nRss: %d kB\nPss: %d kB\nPss_Anon: 1 kB\n"+
		"Private_Clean: 0 kB\nPrivate_Dirty: %d kB\nSwapPss: 7 kB\nVmFlags: rd mr\n", rss, pss, private)
}

func TestFootprint(t *testing.T) {
	rollup := func(rss, pss, private int) nodetest.Files {
		return nodetest.Files{"smaps_rollup": mapping(rss, pss, private)}
	}
	old := nodetest.Files{"smaps": mapping(100, 100, 100) + mapping(1000, 1000, 1000)}
	junk := nodetest.Files{"smaps_rollup": "Pss: x kB\n"}
	for name, c := range map[string]struct {
		mappers []mapper
		want    string
	}{
		"one process has its RSS":     {[]mapper{{100, 1, false, 100, 1000, rollup(1100, 110, 100)}}, "1100"},
		"a kernel without the rollup": {[]mapper{{100, 1, false, 100, 1000, old}, {200, 100, false, 100, 1000, old}}, "2200"},
		"pages shared with strangers too count in full": {
			[]mapper{{100, 1, false, 100, 1000, rollup(1100, 110, 100)}, {200, 100, false, 100, 1000, rollup(1100, 110, 100)}}, "1200"},
		"a vfork is not its parent again": {
			[]mapper{{100, 1, false, 5000, 10, rollup(5010, 5010, 5010)}, {200, 100, true, 5000, 10, rollup(5010, 5010, 5010)}}, "5010"},
		"without page tables, files count once": {[]mapper{{100, 1, false, 100, 1000, nil}, {200, 100, false, 100, 900, junk}}, "1200"},
		"without page tables, forks count once": {
			[]mapper{{100, 1, false, 10, 0, nil}, {200, 100, true, 10, 0, nil}, {300, 100, true, 10, 0, nil}}, "10"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := newRig(t).footprint(c.mappers...); got != c.want {
				t.Errorf("got %s KiB, want %s", got, c.want)
			}
		})
	}
}

func TestCorrectionIsCarriedWhileTheBudgetIsSpent(t *testing.T) {
	r := newRig(t)
	own := nodetest.Files{"smaps_rollup": mapping(1000, 1000, 1000)}
	a, b, c := mapper{100, 1, false, 0, 1000, own}, mapper{200, 100, false, 0, 1000, own}, mapper{300, 100, false, 0, 1000, own}
	got := r.footprint(a, b, c)
	r.tracker.walker.withinBudget = time.Now().Add(time.Hour)
	b.anonymous = 500
	got += " " + r.footprint(b)
	r.Reap(200, 300)
	if got += " " + r.footprint(); got != "3000 3500 1000" {
		t.Errorf("walked, grown and alone: %s", got)
	}
}

func TestWalksKeepToTheirShareOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w walker
		var spent time.Duration
		const each = 40 * time.Millisecond
		begin := time.Now()
		for range 3600 {
			for start := time.Now(); w.allows(start); start = time.Now() {
				time.Sleep(each)
				spent += each
				w.charge(start)
			}
			time.Sleep(time.Second)
		}
		if share := time.Since(begin) / walkShare; spent < share || spent > share+walkBurst+each {
			t.Errorf("walked for %v, and the share is %v", spent, share)
		}
	})
}

func TestWalkThatHangsOrIsTooLargeCostsNoFigure(t *testing.T) {
	for anonymous, stuck := range map[uint64]int{100: 1, maxWalkedProcess >> 10: 0} {
		r := newRig(t)
		r.tracker.walker.sweeper.Timeout = 200 * time.Millisecond
		r.Write("", nodetest.Files{"100/smaps_rollup": ""})
		r.Hang("100/smaps_rollup")
		for range 2 {
			got := r.footprint(mapper{100, 1, false, anonymous, 2000, nil}, mapper{200, 100, false, 0, 2000, nil})
			if got != fmt.Sprint(anonymous+2000) || r.tracker.Stuck() != stuck {
				t.Errorf("got %s KiB with %d reads stuck, want %d", got, r.tracker.Stuck(), stuck)
			}
		}
	}
}

func TestRealExitDuringAWalkDoesNotCostTheFootprint(t *testing.T) {
	// Only a walk can tell that the first child has copied its parent's memory.
	// Beside that, the second is too small for its exit to void a walk.
	w := nodetest.Shell(t, `exec perl -e '$| = 1; $x .= "x" x 65536 for 1..3072;
		if (!fork) { $x =~ tr/x/y/; print "written\n"; sleep 300; exit }
		$brief = fork or exec "sh", "-c", "echo started; exec sleep 300";
		<STDIN>; kill 9, $brief; waitpid $brief, 0; print "reaped\n"; sleep 300'`)
	w.Resume()
	w.Line()
	w.Line()
	tracker, tree := follow(t, w.PID)
	tree.WantFootprint()
	tracker.Update()
	w.Resume()
	w.Line()
	tree.walk()
	if bytes, _ := tree.footprintBytes(tree.estimate()).Float(); !(bytes >= 2*192*mib) {
		t.Errorf("the footprint is %v, with a correction of %v", bytes, tree.footprint.correction)
	}
}
