package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"strings"
	"testing"

	"jiffymon/metric"
)

// A clusterAnswer is the JSON of report or of advise.
type clusterAnswer struct {
	Groups, Workloads []struct {
		Name             string
		Records, Running int
		Metrics          map[string]metric.Value
	}
	Missing []struct{ Name string } `json:"missing_nodes"`
}

func answerTo(t *testing.T, args ...string) (a clusterAnswer) {
	t.Helper()
	if got := jiffymon(t, append(args, "--format=json")...); got.status != exitDone || json.Unmarshal([]byte(got.stdout), &a) != nil {
		t.Fatalf("%v: got %+v", args, got)
	}
	return a
}

func TestAHubKeepsWhatWorkloadsUsedAndCountsNothingTwice(t *testing.T) {
	hubDir, dirs := t.TempDir(), map[string]string{"n1": t.TempDir(), "n2": t.TempDir()}
	hub := startServer(t, "hub", "--usage-dir", hubDir, "--stale-after=2s")
	restartHub := func(dir string) {
		_ = hub.cmd.Process.Kill()
		_ = hub.cmd.Wait()
		hub = &serverProcess{cmd: exec.Command(testBinary(t), "hub", "--usage-dir", dir, "--stale-after=2s", "--listen", strings.TrimPrefix(hub.url, "http://"))}
		hub.start(t)
	}
	service, _ := sleeper(t, "service")
	runJobs := func(node string, jobs int) *serverProcess {
		flags, ends := []string{service, "--node-name", node, "--heartbeat-url", hub.url, "--heartbeat-interval=20ms", "--workload-rule=job:name=run-*"}, []func(){}
		for i := range jobs {
			flag, end := sleeper(t, fmt.Sprint("run-", i))
			flags, ends = append(flags, flag), append(ends, end)
		}
		agent := stateAgent(t, dirs[node], flags...)
		for _, end := range ends {
			end()
		}
		return agent
	}
	hubHas := func(want string) {
		t.Helper()
		eventually(t, "the hub has "+want, func() bool {
			a := answerTo(t, "report", "--from", hub.url, "--filter=workload=job")
			return len(a.Groups) == 1 && fmt.Sprint(a.Groups[0].Records, a.Missing) == want
		})
	}
	n1, n2 := runJobs("n1", 2), runJobs("n2", 3)
	hubHas("5 []")
	n2.stop(t)
	hubHas("5 [{n2}]")
	restartHub(hubDir)
	n1.stop(t)
	n1 = runJobs("n1", 1)
	hubHas("6 [{n2}]")

	eventually(t, "the running service has advice", func() bool { return len(answerTo(t, "advise", "--from", hub.url).Workloads) == 2 })
	advice, report := answerTo(t, "advise", "job", "--from", hub.url), answerTo(t, "report", "--from", hub.url, "--filter=workload=job")
	if m := advice.Workloads[0].Metrics; m["runs"] != metric.Of(6) || len(advice.Missing) != 1 ||
		!m["advised_memory_bytes"].Available() || m["advised_memory_bytes"] != report.Groups[0].Metrics["suggested_memory_bytes"] {
		t.Errorf("got %+v and %+v", advice, report)
	}
	for _, source := range []string{"--state-dir=" + dirs["n1"], "--from=" + n1.url} {
		running := answerTo(t, "report", source, "--by=workload", "--filter=workload=service").Groups
		if jobs := answerTo(t, "advise", "job", source).Workloads; jobs[0].Metrics["runs"] != metric.Of(3) || len(running) != 1 || running[0].Running != 1 || running[0].Records != 1 {
			t.Errorf("%s: got %+v and %+v", source, jobs, running)
		}
	}
	if got := jiffymon(t, "report", "--from", hub.url, "--by=app"); got.status != exitUsage || !strings.Contains(got.stderr, "a hub keeps workloads") {
		t.Errorf("got %+v", got)
	}

	if got := jiffymon(t, "advise", "--from", hub.url, "--from", n1.url); got.status != exitUsage || !strings.Contains(got.stderr, "given twice") {
		t.Errorf("got %+v", got)
	}

	restartHub(t.TempDir()) // a new hub gets the past of the nodes that are left
	hubHas("3 []")
}

func TestAnAgentThatStopsSendsItsLastSummaries(t *testing.T) {
	hub, dir := startServer(t, "hub"), t.TempDir()
	service, _ := sleeper(t, "service")
	agent := stateAgent(t, dir, service, "--heartbeat-url", hub.url, "--heartbeat-interval=20ms")
	hours := func(source string) (v metric.Value) {
		for _, w := range answerTo(t, "advise", source).Workloads {
			v = w.Metrics["container_hours"]
		}
		return v
	}
	eventually(t, "the hub has a first summary", func() bool { return hours("--from=" + hub.url).Available() })
	first := hours("--from=" + hub.url)
	agent.stop(t)
	eventually(t, "the hub has the last one", func() bool {
		got := hours("--from=" + hub.url)
		ratio, _ := got.Div(hours("--state-dir=" + dir)).Float()
		return got != first && math.Abs(ratio-1) < 1e-4
	})
}
