package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"jiffymon/internal/nodetest"
)

func TestPipedTopPrintsOneTableByItselfOrFromAnAgent(t *testing.T) {
	needLinux(t)
	sampling := []string{"--discover=none", "--interval=50ms", fmt.Sprint("--pid=test=", os.Getpid())}
	agent := startServer(t, append([]string{"agent"}, sampling...)...)
	hasRate := regexp.MustCompile(`(?m)^test +process +<?\d`)
	for _, args := range [][]string{sampling, {"--from", agent.url}} {
		eventually(t, "top has a rate", func() bool {
			got := jiffymon(t, append([]string{"top"}, args...)...)
			if got.status != exitDone || strings.Count(got.stdout, "NAME") != 1 || strings.Contains(got.stdout, "\x1b") {
				t.Fatalf("%v: got %+v", args, got)
			}
			return hasRate.MatchString(got.stdout)
		})
	}
	if status, body := agent.get(t, "/"); status != http.StatusOK || !strings.HasPrefix(body, "<!doctype html>") {
		t.Errorf("the status page: %d, %.100s", status, body)
	}

	agent.stop(t)
	if got := jiffymon(t, "top", "--from", agent.url); got.status != exitFailed || got.stdout != "" || !strings.Contains(got.stderr, "connection refused") {
		t.Errorf("from an agent that has stopped: %+v", got)
	}
}

func TestPipedTopListsAHubsQueuesAndTheContainersOfItsNode(t *testing.T) {
	needLinux(t)
	hub := startServer(t, "hub")
	agent := startServer(t, "agent", "--discover=none", "--interval=50ms", fmt.Sprint("--pid=test=", os.Getpid()),
		"--node-name=worker-7", "--heartbeat-url", hub.url, "--heartbeat-interval=100ms")
	from := "--from=" + strings.TrimPrefix(hub.url, "http://")
	eventually(t, "the hub knows the node", func() bool { return strings.Contains(jiffymon(t, "top", from).stdout, "worker-7") })
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{from + " --node worker-7 --sort MEM", exitDone, "\ntest "},
		{from + " --queues", exitDone, "no queues"},
		{from + " --node other", exitFailed, `the hub knows no node "other"`},
		{from + " --sort nonsense", exitUsage, "or a column's heading"},
		{from + " --queues --group", exitUsage, "neither --group nor --node"},
		{"--node worker-7", exitUsage, "needs a hub"},
		{"--queues --from " + agent.url, exitFailed, "only a hub lists queues"},
		{"--node worker-7 --from " + agent.url, exitFailed, "it is not a hub"},
	} {
		if got := jiffymon(t, strings.Fields("top "+c.args)...); got.status != c.status || !strings.Contains(got.stdout+got.stderr, c.want) {
			t.Errorf("%s: got %+v, want %q", c.args, got, c.want)
		}
	}
}

func TestHeldLogWritesItsFirstLinesOnReleaseAndCountsTheRest(t *testing.T) {
	nodetest.Capped(t, 32, func(t *testing.T) {
		var out strings.Builder
		var held heldLog
		log := slog.New(slog.NewTextHandler(&held, nil)).With("part", "p")
		for i := range 300 * maxHeldLog {
			log.Warn("trouble", "n", i)
		}
		before := out.Len()
		held.release(&out, slog.New(slog.NewTextHandler(&out, nil)))
		got := out.String()
		if before > 0 || strings.Count(got, "\n") != maxHeldLog+1 || !strings.Contains(got, "part=p n=999\n") || !strings.HasSuffix(got, "lines=299000\n") {
			t.Errorf("%d bytes before, and after it ends in %q", before, got[max(0, len(got)-300):])
		}
	})
}
