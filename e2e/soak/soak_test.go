// Package soak runs an agent and a hub for a long time, while containers come
// and go, clients read, and receivers fail and return. Start it with run.sh.
package soak

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"jiffymon/e2e/internal/arena"
	"jiffymon/e2e/internal/rig"
	"jiffymon/metric"
)

var (
	duration = flag.Duration("duration", 20*time.Minute, "how long containers come and go; at least 2m")
	host     = flag.Bool("host", false, "stay in the host's namespaces, where exit accounting works")
)

const (
	lifetimesPerSecond = 10
	maxFaults          = 20 // after which the soak ends early
)

// A soak runs tasks until the time is up, and collects what they find.
type soak struct {
	t     *testing.T
	ctx   context.Context
	stop  context.CancelFunc
	start time.Time
	tasks sync.WaitGroup

	mu     sync.Mutex
	faults int
}

// report fails the test if err is not nil. Any goroutine may call it.
func (s *soak) report(err error) {
	if err == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.faults++; s.faults > maxFaults {
		s.stop()
		return
	}
	s.t.Errorf("at %v: %.2000s", time.Since(s.start).Round(time.Second), err)
}

// every starts a task that repeats.
func (s *soak) every(period time.Duration, task func() error) {
	s.tasks.Go(func() {
		for ticks := time.Tick(period); s.ctx.Err() == nil; <-ticks {
			s.report(task())
		}
	})
}

func TestSoak(t *testing.T) {
	kind := arena.Private
	if *host {
		kind = arena.Host
	}
	a := arena.Open(t, kind)
	if *duration < 2*time.Minute {
		t.Fatal("-duration must be at least 2m, for the receivers to fail in every way")
	}

	node := newChurn(t, a)
	hub := rig.Serve(t, rig.Command(t, "hub"))
	receivers := []*receiver{newHeartbeatReceiver(t, hub.URL), newOTLPReceiver(t)}
	agent := rig.Serve(t, rig.Command(t, append(node.agentArgs(), "--state-dir", t.TempDir(),
		"--heartbeat-url", receivers[0].url(), "--heartbeat-interval", "1s",
		"--otlp-endpoint", receivers[1].url(), "--otlp-interval", "2s")...))

	s := &soak{t: t, start: time.Now()}
	s.ctx, s.stop = context.WithTimeout(t.Context(), *duration)
	defer s.stop()
	s.tasks.Go(func() { node.run(s) })
	for _, r := range receivers {
		s.tasks.Go(func() { s.report(r.run(s.ctx, *duration/40)) })
	}
	// The periods differ, so that the clients meet each other and the tick in every phase.
	scrapers := []*scraper{{name: "agent", url: agent.URL}, {name: "hub", url: hub.URL}, {name: "agent", url: agent.URL}}
	for i, scraper := range scrapers {
		s.every(time.Duration(1700+300*i)*time.Millisecond, scraper.scrape)
	}
	api := newAPIReader(t, agent.URL)
	s.every(900*time.Millisecond, api.readSnapshot)
	s.every(1900*time.Millisecond, api.readRecords)
	for _, url := range []string{agent.URL + "/healthz", hub.URL + "/healthz", hub.URL + "/api/v1/nodes", hub.URL + "/api/v1/apps"} {
		s.every(2100*time.Millisecond, func() error {
			_, err := rig.Get(url)
			return err
		})
	}
	s.tasks.Wait()
	if s.faults > maxFaults {
		t.Fatal("too many faults to go on")
	}

	checkFeatures(t, agent)
	node.checkPace(t)
	node.checkResidents(t, api)
	for _, r := range receivers {
		r.checkOutages(t)
	}
	for _, scraper := range scrapers[:2] {
		scraper.checkFlat(t)
	}
	t.Logf("%d scrapes of the agent, %d of the hub, %d snapshots", len(scrapers[0].history)+len(scrapers[2].history), len(scrapers[1].history), api.snapshots)
	api.checkRecords(t, node, s.report)
	for name, server := range map[string]*rig.Server{"agent": agent, "hub": hub} {
		if err := server.Stop(); err != nil {
			s.report(fmt.Errorf("stop the %s: %w", name, err))
		}
		t.Logf("the %s logged %d lines", name, strings.Count(server.Output(), "\n"))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// checkFeatures fails a soak that has left out the history, or eBPF where that was not turned off.
func checkFeatures(t *testing.T, agent *rig.Server) {
	var history struct{ Snapshots []metric.Snapshot }
	if err := rig.GetJSON(agent.URL+"/api/v1/history?since=1m&limit=1", &history); err != nil || len(history.Snapshots) == 0 {
		t.Errorf("the history lacks the last minute: %v", err)
		return
	}
	lost := history.Snapshots[0].Node.Metrics.EBPFLostEvents
	if t.Logf("events that eBPF lost: %v", lost); !lost.Available() && os.Getenv("JIFFYMON_TEST_EBPF") != "false" {
		t.Error("eBPF is not in use: set JIFFYMON_TEST_EBPF=false to soak without it")
	}
}
