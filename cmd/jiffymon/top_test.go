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
