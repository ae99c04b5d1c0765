package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

var historyKills = flag.Int("history-kills", 2, "number of times that the history's test kills each of its ten agents")

// With -history-kills 20, this kills agents 200 times.
func TestWhatWasServedIsReadBackAfterKills(t *testing.T) {
	busy := background(t, exec.Command("sh", "-c", "for _ in $(seq 3000); do sleep 0.1; done"))
	var agents sync.WaitGroup
	for i := range uint64(10) {
		agents.Go(func() {
			t.Run(fmt.Sprint("agent ", i), func(t *testing.T) { killAndReadBack(t, rand.New(rand.NewPCG(i, 15)), busy.Process.Pid) })
		})
	}
	agents.Wait()
}

func killAndReadBack(t *testing.T, random *rand.Rand, pid int) {
	dir := t.TempDir()
	served, owed := map[int64]*metric.Snapshot{}, map[int64]bool{}
	for round := range *historyKills {
		agent := startServer(t, "agent", "--discover=none", "--ebpf=false", "--exit-accounting=false", "--interval=250ms", "--state-dir", dir, fmt.Sprint("--pid=job=", pid))
		life := time.Duration(random.Int64N(int64(13 * time.Second)))
		if round == 0 {
			life = 11*time.Second + life/6 // so that something is owed
		}
		var seen []*metric.Snapshot
		for len(seen) == 0 || seen[len(seen)-1].Time.Sub(seen[0].Time) < life {
			seen = append(seen, agent.latest(t))
			time.Sleep(time.Duration(random.Int64N(int64(400 * time.Millisecond))))
		}
		if err := agent.cmd.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		_ = agent.cmd.Wait() // killed
		for _, s := range seen {
			served[s.Time.UnixNano()], owed[s.Time.UnixNano()] = s, seen[len(seen)-1].Time.Sub(s.Time) >= 10*time.Second
		}
	}

	got := jiffymon(t, "history", "--state-dir", dir, "--format=json")
	var last time.Time
	for _, stored := range snapshots(t, got.stdout) {
		if !stored.Time.After(last) {
			t.Errorf("%v comes after %v", stored.Time, last)
		}
		last, stored.Processes, stored.Ended = stored.Time, nil, nil // which the live route lacks
		if s := served[last.UnixNano()]; s != nil {
			if err := metrictest.DiffStored(s, &stored); err != nil {
				t.Error(err)
			}
		}
		delete(owed, last.UnixNano())
	}
	for at, isOwed := range owed {
		if isOwed {
			t.Errorf("the snapshot of %v is lost; %s", time.Unix(0, at), got.stderr)
		}
	}
}

func TestAKillIsExplainedInEveryPlace(t *testing.T) {
	cgroups := nodetest.NewCgroups(t)
	if !cgroups.Has("memory") {
		nodetest.Skip(t, "needs the memory controller")
	}
	dir, hub := t.TempDir(), startServer(t, "hub")
	sampling := []string{"--cgroup-root", cgroups.Root, "--cgroup=/*"}
	agent := startReporter(t, "worker-7", hub.url, append(sampling, "--state-dir", dir)...)
	forgetful := startServer(t, append([]string{"agent", "--discover=none", "--interval=100ms"}, sampling...)...)

	job := exec.Command("sh", "-c", "read -r _; exec dd if=/dev/zero of=/dev/null bs=200M count=1")
	start, err := job.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	const name = "/=etl"
	cgroups.Create(name)
	cgroups.LimitMemory(name, 32<<20)
	cgroups.Join(name, background(t, job).Process.Pid)
	eventually(t, "the job is sampled", func() bool { return len(agent.latest(t).Containers)+len(forgetful.latest(t).Containers) == 2 })
	start.Close()

	pack := filepath.Join(t.TempDir(), "ticket")
	for _, source := range []string{"--state-dir=" + dir, "--from=" + agent.url, "--from=" + forgetful.url, "--from=" + hub.url, "--from=" + pack} {
		if strings.HasSuffix(source, pack) {
			if got := jiffymon(t, "history", "--from", agent.url, "--pack", pack); got.status != exitDone {
				t.Fatalf("got %+v", got)
			}
		}
		var report struct{ Findings []metric.Finding }
		isKill := func(f metric.Finding) bool { return f.Kind == metric.KindOOMKill }
		eventually(t, "why "+source+" has the kill", func() bool {
			return json.Unmarshal([]byte(jiffymon(t, "why", "=etl", source, "--format=json").stdout), &report) == nil && slices.ContainsFunc(report.Findings, isKill)
		})
		f := report.Findings[slices.IndexFunc(report.Findings, isKill)]
		if f.Container != name || f.LimitCgroup != name || f.Culprits != nil || !strings.Contains(f.Text, "its own limit of 32 MiB") || (f.Node == "worker-7") != (source == "--from="+hub.url) {
			t.Errorf("%s: got %+v", source, f)
		}
	}

	_, scrape := agent.get(t, "/metrics")
	_, fromRoute := agent.get(t, "/api/v1/why?container=%3Detl&since=10m")
	_, stored := agent.get(t, "/api/v1/history?container=%3Detl&limit=1")
	for text, want := range map[string][]string{
		agent.stderr.String(): {"msg=finding kind=oom_kill"},
		scrape:                {`jiffymon_findings_total{kind="oom_kill"} 1`, `id="/=etl",kind="oom_kill",limit_cgroup="/=etl"`},
		fromRoute:             {`"kind":"oom_kill"`},
		stored:                {`{"snapshots":[{`, `"id":"/=etl"`},
		jiffymon(t, "why", "--from", pack).stdout:                            {"worker-7, ", "oom_kill  /=etl\n    A process of /=etl"},
		jiffymon(t, "why", "--from", pack, "--format=csv").stdout:            {",worker-7,oom_kill,/=etl,"},
		jiffymon(t, "history", "--from", pack, "--format=csv").stdout:        {"time,seq,node,id", ",worker-7,/=etl,cgroup,'=etl,"},
		jiffymon(t, "history", "--from", pack, "--format=prometheus").stdout: {"# time 20", `jiffymon_container_memory_limit_bytes{id="/=etl"`},
		jiffymon(t, "top", "--from", pack).stdout:                            {"worker-7", "PAUSED"},
	} {
		for _, want := range want {
			if !strings.Contains(text, want) {
				t.Errorf("no %q in\n%.2000s", want, text)
			}
		}
	}

	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"why", "nobody", "--state-dir", dir}, exitFailed, `no container matches "nobody"`},
		{[]string{"history", "--state-dir", dir, "--since=2020-01-01", "--until=2020-01-02"}, exitFailed, "the history has nothing of that time: it covers"},
		{[]string{"top", "--state-dir", dir, "--at=2020-01-01"}, exitFailed, "the nearest is"},
		{[]string{"history", "--from", forgetful.url}, exitFailed, "keeps no history"},
		{[]string{"why", "--state-dir", t.TempDir()}, exitFailed, "it holds no history"},
		{[]string{"why", "--state-dir", pack}, exitUsage, "goes to --from"},
		{[]string{"why", "--since=1m", "--until=2m"}, exitUsage, "want a time after"},
		{[]string{"history", "--state-dir", dir, "--pack", pack}, exitUsage, "file exists"},
	} {
		if got := jiffymon(t, c.args...); got.status != c.status || !strings.Contains(got.stderr, c.want) || got.stdout != "" {
			t.Errorf("%v: got %+v, want %s", c.args, got, c.want)
		}
	}
	for route, want := range map[string]int{"history?since=then": 400, "why?from=1h": 400, "history?limit=0": 400, "history/pack?resolution=fine": 400, "why?container=nobody": 404} {
		if status, body := agent.get(t, "/api/v1/"+route); status != want {
			t.Errorf("%s: got %d %s", route, status, body)
		}
	}
}

func TestTheBusiestProcessesAreRecordedByNameAndNotServedOpenly(t *testing.T) {
	dir := t.TempDir()
	job := background(t, exec.Command("taskset", "--cpu-list", "0", "timeout", "--foreground", "60", "sh", "-c", "while [ -d /proc/$PPID ]; do :; done", "a-secret-argument"))
	agent := startServer(t, "agent", "--discover=none", "--interval=250ms", "--state-dir", dir, fmt.Sprint("--pid=job=", job.Process.Pid))
	eventually(t, "the history has the process", func() bool {
		got := jiffymon(t, "history", "--state-dir", dir, "--format=json").stdout
		if strings.Contains(got, "secret") {
			t.Fatal("the history has an argument")
		}
		return got != "" && slices.ContainsFunc(snapshots(t, got), func(s metric.Snapshot) bool {
			return len(s.Processes) > 0 && s.Processes[0].Name == "sh" && s.Processes[0].CPUPercent.Available() && s.Containers[0].CPUs == "0"
		})
	})
	if status, body := agent.get(t, "/api/v1/snapshot"); status != http.StatusOK || strings.Contains(body, "busiest_processes") {
		t.Errorf("got %d %s", status, body)
	}
}

func TestAFullDiskCostsHistoryBeforeARecord(t *testing.T) {
	dir := smallDisk(t, "1m")
	if dir == "" {
		return
	}
	var flags []string
	var ends []func()
	for i := range 5 { // more records than fit in the ledger's last page
		flag, end := sleeper(t, fmt.Sprint("job", i))
		flags, ends = append(flags, flag), append(ends, end)
	}
	state := filepath.Join(dir, "state")
	agent := stateAgent(t, state, flags...)
	eventually(t, "there is history", func() bool { return jiffymon(t, "history", "--state-dir", state).status == exitDone })
	filler, err := os.Create(filepath.Join(dir, "filler"))
	if err != nil {
		t.Fatal(err)
	}
	defer filler.Close()
	for err == nil {
		_, err = filler.Write(make([]byte, 4096))
	}
	if !errors.Is(err, unix.ENOSPC) {
		t.Fatal(err)
	}
	for _, end := range ends {
		end()
	}
	eventually(t, "the records are stored", func() bool { return len(finishedAfter(t, agent, 0)) == len(ends) })
	agent.waitForLog(t, "the oldest history was removed")
}
