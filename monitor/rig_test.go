package monitor

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func TestMain(m *testing.M) { nodetest.Main(m) }

type (
	files = nodetest.Files
	proc  = nodetest.Process
	want  = map[string]string
)

// A rig is a monitor over fixtures. Inside a synctest bubble, after moves the
// clock by exactly what it says.
type rig struct {
	*Monitor
	procs, groups *nodetest.Tree
	records       *memoryStore
	log           bytes.Buffer
	nodeKills     int
}

func newRig(t testing.TB, cpus int, opts Options) *rig {
	t.Helper()
	r := &rig{procs: nodetest.NewProc(t, cpus), groups: nodetest.NewTree(t, files{"cgroup.controllers": ""})}
	opts.ProcRoot, opts.CgroupRoot, opts.SysRoot = r.procs.Root, r.groups.Root, r.procs.Root
	opts.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	r.Monitor, r.records = start(t, opts, nil)
	return r
}

func start(t testing.TB, opts Options, checkpoint []byte) (*Monitor, *memoryStore) {
	t.Helper()
	return startWith(t, opts, &memoryStore{lastCheckpoint: checkpoint})
}

func startWith(t testing.TB, opts Options, store *memoryStore) (*Monitor, *memoryStore) {
	t.Helper()
	nodetest.NeedLinux(t)
	m, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	if err := m.SetStore(store); err != nil {
		t.Fatal(err)
	}
	return m, store
}

func (r *rig) track(targets ...Target) { r.SetInventory(Inventory{Targets: targets}) }

func (r *rig) after(d time.Duration) *metric.Snapshot {
	time.Sleep(d)
	return r.Sample()
}

// use writes a running v2 cgroup that has used so much CPU and 1 MiB.
func (r *rig) use(path string, cpu time.Duration) {
	r.groups.Write(path, files{
		"cgroup.events":  "populated 1\n",
		"cpu.stat":       fmt.Sprintf("usage_usec %d\n", cpu.Microseconds()),
		"memory.current": "1048576\n",
		"memory.stat":    "anon 1048576\ninactive_file 0\n",
	})
}

func tree(id string, pid int) Target {
	return Target{Identity: metric.Identity{ID: id, Runtime: metric.Process, PID: pid}}
}

func group(path string) Target {
	return Target{Identity: metric.Identity{ID: path, Runtime: metric.Cgroup}, CgroupPath: path}
}

type memoryStore struct {
	// What the last monitor left.
	dir            string
	lastCheckpoint []byte
	lastRecords    []metric.Record

	mu         sync.Mutex
	records    []metric.Record
	checkpoint func() ([]byte, error)
}

func (j *memoryStore) Dir() string { return j.dir }

func (j *memoryStore) Recover(visit func(*metric.Record)) ([]byte, error) {
	for i := range j.lastRecords {
		visit(&j.lastRecords[i])
	}
	return j.lastCheckpoint, nil
}

func (j *memoryStore) Finished(r metric.Record) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.records = append(j.records, r)
}

func (j *memoryStore) Checkpoint(encode func() ([]byte, error)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.checkpoint = encode
}

func (j *memoryStore) all() []metric.Record {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.records)
}

func find(t testing.TB, snap *metric.Snapshot, id string) *metric.Container {
	t.Helper()
	i := slices.IndexFunc(snap.Containers, func(c metric.Container) bool { return c.ID == id })
	if i < 0 {
		t.Fatalf("no container %s among %d", id, len(snap.Containers))
	}
	return &snap.Containers[i]
}

func checkContainer(t testing.TB, snap *metric.Snapshot, id string, want want) {
	t.Helper()
	check(t, metric.ContainerCatalogue(), &find(t, snap, id).Metrics, want)
}

func checkNode(t testing.TB, snap *metric.Snapshot, want want) {
	t.Helper()
	check(t, metric.NodeCatalogue(), &snap.Node.Metrics, want)
}

// check compares figures with reasons' names, or with numbers to nine digits.
func check[M any](t testing.TB, catalogue metric.Catalogue[M], m *M, want want) {
	t.Helper()
	for key, text := range want {
		def, ok := catalogue.Lookup(key)
		if !ok {
			t.Fatalf("no figure %s", key)
		}
		got, _ := def.Get(m).Float()
		number, err := strconv.ParseFloat(text, 64)
		if def.Get(m).String() != text && (err != nil || !(math.Abs(got-number) <= 1e-9*number)) {
			t.Errorf("%s = %v, want %s", key, def.Get(m), text)
		}
	}
}

// empty ends a cgroup's last process.
func (r *rig) empty(path string) {
	r.groups.Write(path, files{"cgroup.events": "populated 0\n"})
	r.notify(path)
}

// notify delivers the event that the kernel sends when cgroup.events changes.
func (r *rig) notify(path string) {
	for _, c := range r.containers.all {
		if c.probe != nil && c.probe.path == path {
			r.containers.wake([]uint64{c.slot})
		}
	}
}

// oomKills sets a cgroup's count of OOM kills. The node's count moves with it.
func (r *rig) oomKills(path string, n int) {
	r.nodeKills += n
	r.groups.Write(path, files{"memory.events": fmt.Sprintf("oom_kill %d\n", n)})
	r.procs.Write("", files{"vmstat": fmt.Sprintf("oom_kill %d\n", r.nodeKills)})
}

// end empties a cgroup, and samples until that has made its record.
func (r *rig) end(path string) {
	r.empty(path)
	r.after(time.Second)
	r.after(time.Second)
}

// checkRecord checks the nth record, which must be the latest.
func checkRecord(t *testing.T, j *memoryStore, n int, complete bool, want want) metric.Record {
	t.Helper()
	records := j.all()
	if len(records) != n {
		t.Fatalf("%d records, want %d: %+v", len(records), n, records)
	}
	rec := records[n-1]
	if rec.Complete != complete || rec.Instance == "" {
		t.Errorf("record %q has complete = %v", rec.Instance, rec.Complete)
	}
	check(t, metric.LifetimeCatalogue(), &rec.Metrics, want)
	return rec
}

// restart replaces the rig's monitor with one that has its last checkpoint.
func (r *rig) restart(t *testing.T, targets ...Target) {
	t.Helper()
	r.advancer.stop()
	saved, err := r.records.checkpoint()
	if err != nil {
		t.Fatal(err)
	}
	r.Monitor, r.records = start(t, r.opts, saved)
	r.track(targets...)
}
