package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"jiffymon/internal/ledger"
	"jiffymon/metric"
)

// ledgerOf returns the state directory of a node on which each of so many
// containers reserved two vcores for an hour, and used half a vcore.
func ledgerOf(t *testing.T, node string, containers int) string {
	t.Helper()
	dir := t.TempDir()
	l, err := ledger.Open(ledger.Options{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	l.Start()
	for n := range containers {
		l.Finished(metric.Record{
			Instance: fmt.Sprint(node, n), Node: node, Identity: metric.Identity{ID: fmt.Sprint(n), User: "ann"},
			End: time.Now().Add(-48 * time.Hour), Complete: true,
			Metrics: metric.LifetimeMetrics{DurationSeconds: metric.Of(3600), AllocatedVCores: metric.Of(2), CPUVCoreSeconds: metric.Of(1800)},
		})
	}
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestReportAddsUpDirectoriesAndAgents(t *testing.T) {
	needLinux(t)
	copied, live := ledgerOf(t, "a", 100), ledgerOf(t, "b", 1100)
	agent := startServer(t, "agent", "--discover=none", "--state-dir", live)
	check := func(status int, want string, args ...string) {
		t.Helper()
		got := jiffymon(t, append([]string{"report", "--by=user"}, args...)...)
		if got.status != status || !strings.Contains(got.stdout+got.stderr, want) || status != exitDone && got.stdout != "" {
			t.Errorf("%v: got %+v, want %d and %s", args, got, status, want)
		}
	}
	check(exitDone, "\nann,,,,1200,0,1200,2400,600,1800,", "--state-dir", copied, "--from", agent.url, "--format=csv")
	check(exitDone, `"used_vcore_hours":550}`, "--state-dir", live, "--since=3d", "--until=1d", "--format=json")
	check(exitDone, "No container ended", "--state-dir", live, "--since=1d")

	check(exitDone, `"unused_cost":75,`, "--state-dir", copied, "--price-core-hour=0.5", "--filter=user=bob", "--filter=user=a*", "--format=json")
	check(exitDone, "No container", "--state-dir", copied, "--filter=user=ann", "--filter=label:team=web")

	check(exitUsage, "want --state-dir DIR or --from URL")
	check(exitUsage, "want each node once", "--state-dir", live, "--from", agent.url)
	check(exitUsage, "want a time after", "--state-dir", live, "--since=1d", "--until=2d")
	check(exitFailed, "holds no ledger", "--state-dir", t.TempDir())
	agent.stop(t)
	check(exitFailed, "refused", "--from", agent.url)
	got := jiffymon(t, "report", "--by=user", "--state-dir", copied, "--from", agent.url)
	if got.status != exitFailed || !strings.Contains(got.stdout, "ann   100") || !strings.Contains(got.stdout, "Missing nodes: "+strings.TrimPrefix(agent.url, "http://")) {
		t.Errorf("with a node missing, got %+v", got)
	}
}
