// Package incidents scores `why` on incidents that are staged with real processes in real
// cgroups, under an agent with default settings. Start it with run.sh.
package incidents

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"jiffymon/e2e/internal/arena"
	"jiffymon/e2e/internal/rig"
	"jiffymon/metric"
)

// An incident is a plot, and what `why` must make of it.
type incident struct {
	name string
	plot func(*stage)
	// want is empty for a node on which there must be no finding at all.
	want []verdict
	// guilty are the containers that may be first in any finding. Every other is innocent.
	guilty []string
}

// A verdict is a finding that there must be.
type verdict struct {
	victim  string
	kind    metric.FindingKind
	culprit string // the first, or none
	limit   string // its owner, if there is one
}

type stage struct {
	t *testing.T
	*arena.Arena
	dir  string // for files, on a disk
	made []string
}

const (
	calm    = 12 * time.Second
	trouble = 18 * time.Second
	mib     = 1 << 20
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Containers are the cgroups two levels down, so that each can have a pod above it.
func cgroupOf(name string) string {
	if strings.Contains(name, "/") {
		return "/stage/" + name
	}
	return "/stage/" + name + "-pod/" + name
}

func (s *stage) create(cgroup string) {
	if cgroup != "/" && !slices.Contains(s.made, cgroup) {
		s.create(path.Dir(cgroup))
		must(s.t, s.Create(cgroup))
		s.made = append(s.made, cgroup)
	}
}

// clear kills the containers' processes, and removes their cgroups.
func (s *stage) clear() {
	for _, cgroup := range slices.Backward(s.made) {
		s.Kill(cgroup)
		must(s.t, s.Remove(cgroup))
	}
	s.made = nil
}

// start runs a script in a container. It has the command act, and the directory of files.
func (s *stage) start(name, script string) {
	s.t.Helper()
	s.create(cgroupOf(name))
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = s.dir
	rig.Start(s.t, s.Confine(cmd, cgroupOf(name)))
}

// set writes a file of a container, or of the pod "NAME/".
func (s *stage) set(name, v1File, v2File, value string) {
	s.t.Helper()
	cgroup := path.Clean(cgroupOf(name))
	s.create(cgroup)
	if s.V2 {
		v1File = v2File
	}
	must(s.t, os.WriteFile(s.File(cgroup, v1File), []byte(value), 0))
}

func (s *stage) pin(cpus string, names ...string) {
	for _, name := range names {
		s.set(name, "cpuset.cpus", "cpuset.cpus", cpus)
	}
}

func (s *stage) quota(name string, cores float64) {
	s.set(name, "cpu.cfs_quota_us", "cpu.max", strconv.Itoa(int(cores*100_000)))
}

func (s *stage) memory(name string, mebibytes int) {
	s.set(name, "memory.limit_in_bytes", "memory.max", strconv.Itoa(mebibytes*mib))
}

func (s *stage) pids(name string, most int) { s.set(name, "pids.max", "pids.max", strconv.Itoa(most)) }

// file makes a file of 128 MiB that is not in the page cache.
func (s *stage) file(name string) {
	out, err := exec.Command("dd", "if=/dev/zero", "of="+filepath.Join(s.dir, name), "bs=1M", "count=128", "oflag=direct").CombinedOutput()
	if err != nil {
		s.t.Fatalf("%v: %s", err, out)
	}
}

// play stages an incident, and returns the findings of the whole node.
func play(t *testing.T, a *arena.Arena, in incident) []metric.Finding {
	s, state := &stage{t: t, Arena: a, dir: t.TempDir()}, t.TempDir()
	defer s.clear()
	agent := rig.Serve(t, rig.Command(t, "agent", "--state-dir", state, "--discover", "none", "--cgroup", "/stage/*/*"))
	in.plot(s)
	must(t, agent.Stop())

	out, err := rig.Command(t, "why", "--state-dir", state, "--format", "json").Output()
	must(t, err)
	var report struct{ Findings []metric.Finding }
	must(t, json.Unmarshal(out, &report))
	if dir := os.Getenv("JIFFYMON_TEST_PACKS"); dir != "" {
		pack := filepath.Join(dir, strings.ReplaceAll(in.name, " ", "-")+".jsonl")
		_ = os.Remove(pack) // of an earlier run
		must(t, rig.Command(t, "history", "--state-dir", state, "--pack", pack).Run())
	}
	return report.Findings
}

// judge returns what is wrong with the findings, and the innocent containers that they put first.
func judge(in incident, findings []metric.Finding) (wrong, framed []string) {
	first := func(f metric.Finding) string { return append(slices.Clip(f.Culprits), "")[0] }
	for _, f := range findings {
		if first(f) != "" && !slices.ContainsFunc(in.guilty, func(name string) bool { return cgroupOf(name) == first(f) }) {
			framed = append(framed, first(f))
		}
		// The hypervisor is not ours to keep quiet.
		expected := func(v verdict) bool { return cgroupOf(v.victim) == f.Container && v.kind == f.Kind }
		ofVictim := slices.ContainsFunc(in.want, func(v verdict) bool { return cgroupOf(v.victim) == f.Container })
		forewarning := f.Kind == metric.KindMemoryGrowth && slices.ContainsFunc(in.want, func(v verdict) bool { return v.kind == metric.KindOOMKill })
		if (in.want == nil || ofVictim) && !slices.ContainsFunc(in.want, expected) && f.Kind != metric.KindCPUSteal && !forewarning {
			wrong = append(wrong, fmt.Sprintf("a %s of %s", f.Kind, f.Container))
		}
	}
	for _, v := range in.want {
		culprit, limit := "", ""
		if v.culprit != "" {
			culprit = cgroupOf(v.culprit)
		}
		if v.limit != "" {
			limit = path.Clean(cgroupOf(v.limit))
		}
		if !slices.ContainsFunc(findings, func(f metric.Finding) bool {
			return f.Container == cgroupOf(v.victim) && f.Kind == v.kind && first(f) == culprit && f.LimitCgroup == limit
		}) {
			wrong = append(wrong, fmt.Sprintf("no %+v", v))
		}
	}
	return wrong, framed
}

// score fails if an innocent container is ever first, or if more than a tenth are wrong.
func score(t *testing.T, incidents []incident) {
	a := arena.Open(t, arena.Private)
	right, played := 0, 0
	for _, in := range incidents {
		t.Run(in.name, func(t *testing.T) {
			findings := play(t, a, in)
			for _, f := range findings {
				t.Logf("%s: %s", f.Kind, f.Text)
			}
			wrong, framed := judge(in, findings)
			if framed != nil {
				t.Errorf("innocent, and first: %v", framed)
			}
			if played++; wrong == nil {
				right++
			} else {
				t.Logf("WRONG: %s", strings.Join(wrong, "; "))
			}
		})
	}
	if t.Logf("%d of %d are right", right, played); 10*right < 9*played {
		t.Error("that is less than nine in ten")
	}
}
