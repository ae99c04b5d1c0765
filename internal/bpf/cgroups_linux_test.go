package bpf

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/kernel"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// busyCgroups leaves cgroups in which every counter has moved, and which then stand still.
func busyCgroups(t *testing.T, live *nodetest.Cgroups) (paths []string) {
	live.Create("/pod/limited")
	limit := func(controller, path, v1, v2, value1, value2 string) {
		if live.Has(controller) && live.Layout == "v2" {
			live.Set(path, v2, value2)
		} else if live.Has(controller) {
			live.Set(path, v1, value1)
		}
	}
	limit("cpu", "/pod", "cpu.cfs_quota_us", "cpu.max", "70000", "70000 100000")
	limit("cpu", "/pod/limited", "cpu.cfs_period_us", "cpu.max", "50000", "max 50000")
	limit("cpu", "/pod/limited", "cpu.cfs_quota_us", "cpu.max", "10000", "10000 50000")
	limit("cpu", "/pod/limited", "cpu.shares", "cpu.weight", "300", "37")
	limit("pids", "/pod/limited", "pids.max", "pids.max", "20", "20")
	limit("pids", "/pod", "pids.max", "pids.max", "500", "500")
	script := `work spin 100ms; `
	if live.Has("memory") {
		live.LimitMemory("/pod/limited", 48<<20)
		live.LimitMemory("/pod", 1<<30)
		script += `work hold 96; `
	}
	file := filepath.Join(t.TempDir(), "file")
	script += `dd if=/dev/zero of=` + file + ` bs=1M count=4 conv=fsync 2>/dev/null; ` +
		`perl -e 'for (1..40) { $p = fork // last; $p or sleep, exit; push @p, $p } kill 9, @p; 1 while wait > 0'; `

	for path, script := range map[string]string{
		"/pod/limited": script + "pause", "/pod/plain": "sleep 999 & work hold 8", "/outer/inner": "work spin 20ms; pause",
	} {
		w := live.Shell(path, script)
		w.Resume()
		if line := w.Line(); line != "paused" {
			t.Fatalf("%s says %q", path, line)
		}
	}
	return []string{"/pod/limited", "/pod/plain", "/outer", "/outer/inner"}
}

// timeless returns a reading without the times at which it was made.
func timeless(s *cgroup.Stats) cgroup.Stats {
	out := *s
	out.CPU.At, out.Ancestors = time.Time{}, append([]cgroup.Ancestor(nil), s.Ancestors...)
	for i := range out.Ancestors {
		out.Ancestors[i].At = time.Time{}
	}
	return out
}

func openFiles(below string) (names []string) {
	for _, link := range must(filepath.Glob("/proc/self/fd/*")) {
		if name, _ := os.Readlink(link); strings.Contains(name, below+"/") {
			names = append(names, filepath.Base(name))
		}
	}
	return names
}

func TestRowsGiveTheSameReadingsAsFiles(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, live *nodetest.Cgroups) {
		paths := busyCgroups(t, live)
		fs := must(cgroup.Open(live.Root))
		source := load(t, live.Root).Cgroups
		for _, path := range paths {
			var rows, files cgroup.Stats
			// Averages of pressure decay, and a quota's timer runs on for a moment.
			for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
				var fromRows, fromFiles cgroup.Reader
				a, b := must(fs.Group(path, &fromFiles)), must(fs.Group(path, &fromRows))
				files = timeless(must(a.Read(&fromFiles, true)))
				fs.NewIterator(source).Sweep(&fromRows, true, nil)
				rows = timeless(must(b.Read(&fromRows, true)))
				a.Close()
				if b.Close(); reflect.DeepEqual(rows, files) {
					break
				}
			}
			if !reflect.DeepEqual(rows, files) {
				t.Errorf("%s:\nrows  %+v\nfiles %+v", path, rows, files)
			}
			moved := func(v metric.Value) bool { f, _ := v.Float(); return f > 0 }
			if path == "/pod/limited" && (live.Has("memory") && !moved(files.Memory.OOMKills) ||
				live.Has("cpu") && !moved(files.CPU.Throttled.Value()) || live.Has("pids") && !moved(files.ThreadsRefused)) {
				t.Errorf("the workload has not met its limits: %+v", files)
			}
		}
		if figures, lasting := fs.NewIterator(source).Compare(paths); figures < 4*len(paths) || len(lasting) > 0 {
			t.Errorf("of %d figures, these disagree: %v", figures, lasting)
		}
	})
}

func TestRowsReplaceTheOpenFiles(t *testing.T) {
	live := nodetest.NewCgroups(t)
	w := live.Shell("/unheld", "work spin 10ms; pause; sleep 999 & pause; kill $!; wait; sleep 998 & pause")
	w.Resume()
	w.Line()
	programs := load(t, live.Root)
	allowed := map[string]bool{"cgroup.events": true, "io.stat": true, "blkio.throttle.io_service_bytes_recursive": true, "blkio.throttle.io_serviced_recursive": true}
	for _, f := range programs.Features {
		allowed["memory.stat"] = allowed["memory.stat"] || f.Err != nil
	}

	var r cgroup.Reader
	fs := must(cgroup.Open(live.Root))
	it, g := fs.NewIterator(programs.Cgroups), must(fs.Group("/unheld", &r))
	defer g.Close()
	must(g.Read(&r, true))
	before := openFiles("/unheld")
	// The list of processes follows a fork, and then a change that keeps their number.
	for step := range 3 {
		if step > 0 {
			w.Resume()
			w.Line()
		}
		it.Sweep(&r, true, nil)
		if got, want := must(g.Read(&r, true)).PIDs, must(fs.PIDs("/unheld")); !reflect.DeepEqual(got, want) {
			t.Errorf("processes %v, want %v", got, want)
		}
		if rows, _, _ := programs.Cgroups.Rows(kernel.PartMembers, g.Dir(), nil); len(rows) != 1 || int(rows[0].Columns[kernel.MembersProcesses]) != min(step+1, 2) {
			t.Errorf("step %d has the rows %v", step, rows)
		}
	}
	for _, name := range openFiles("/unheld") {
		if !allowed[name] {
			t.Errorf("%s is still open, of %v", name, before)
		}
	}
}

// A misreading is a kernel on which one part means something else.
type misreading struct {
	cgroup.RowSource
	passes int
}

func (m *misreading) Rows(part kernel.Part, dir string, spare []kernel.CgroupRow) ([]kernel.CgroupRow, time.Time, error) {
	rows, began, err := m.RowSource.Rows(part, dir, spare)
	if part == kernel.PartCPUV1 || part == kernel.PartCPUV2 {
		m.passes++
		for i := range rows {
			rows[i].Columns[kernel.CPUTotal] *= 2
		}
	}
	return rows, began, err
}

func TestFilesWinWhereRowsDisagree(t *testing.T) {
	live := nodetest.NewCgroups(t)
	w := live.Shell("/c", "work spin 50ms; pause")
	w.Resume()
	w.Line()
	var r cgroup.Reader
	fs, source := must(cgroup.Open(live.Root)), &misreading{RowSource: load(t, live.Root).Cgroups}
	it, g := fs.NewIterator(source), must(fs.Group("/c", &r))
	defer g.Close()
	audited := []string{"/c"} // only at first: a dispute is followed up unasked
	for tick := range 8 {
		it.Sweep(&r, tick%2 == 0, audited)
		got, _ := must(g.Read(&r, tick%2 == 0)).CPU.Usage.Value().Float()
		if audited = nil; got/1e9 > live.CPU("/c")+1e-6 {
			t.Fatalf("tick %d has %v s of the kernel's %v s", tick, got/1e9, live.CPU("/c"))
		}
	}
	if given := it.GivenUp(); len(given) != 1 || given[0].Figure != "CPU time" || given[0].Path != "/c" {
		t.Errorf("given up: %v", given)
	}
	if _, lasting := fs.NewIterator(source).Compare([]string{"/c"}); len(lasting) != 1 {
		t.Errorf("lasting disagreements: %v", lasting)
	}
}

func TestFiguresThatComeAndGoAreNoDisagreement(t *testing.T) {
	live := nodetest.NewCgroups(t)
	w := live.Shell("/c", `for n in $(seq 100000); do head -c 300k /dev/zero | sort >/dev/null; done`)
	w.Resume()
	var r cgroup.Reader
	it := must(cgroup.Open(live.Root)).NewIterator(load(t, live.Root).Cgroups)
	for range 300 {
		it.Sweep(&r, true, []string{"/c"})
	}
	if given := it.GivenUp(); len(given) > 0 {
		t.Errorf("given up: %v", given)
	}
}

func TestAPassGoesOnPastOnePage(t *testing.T) {
	const count = 4200
	live := nodetest.NewCgroups(t)
	dir := live.Dir("unified", "/")
	for i := range count {
		if err := os.Mkdir(fmt.Sprintf("%s/%d", dir, i), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	rows, _, err := load(t, live.Root).Cgroups.Rows(kernel.PartCPUV2, dir, nil)
	inodes := map[uint64]bool{}
	for _, row := range rows {
		inodes[row.Inode] = true
	}
	if err != nil || len(rows) != count+1 || len(inodes) != len(rows) {
		t.Errorf("got %d rows of %d cgroups, %v", len(rows), len(inodes), err)
	}
}
