package bench

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"jiffymon/e2e/internal/arena"
	"jiffymon/e2e/internal/rig"
	"jiffymon/internal/history"
	"jiffymon/metric"
)

// withState has a state directory of its own.
func withState(name string, flags ...string) contender {
	c := jiffymon(name, flags...)
	plain := c.command
	c.command = func(t *testing.T, n *node, address string) *exec.Cmd {
		cmd := plain(t, n, address)
		cmd.Args = append(cmd.Args, "--state-dir", t.TempDir())
		return cmd
	}
	return c
}

// recorded is two chunks of the history.
const recorded = 6 * time.Minute

// TestHistory records a node of which a fifth is busy. It then plays that recording over
// and over into other stores, to have an hour and a full one without waiting for them.
func TestHistory(t *testing.T) {
	a := arena.Open(t, arena.Private)
	scenario(t, "history", func(t *testing.T) {
		const containers = 200
		state := t.TempDir()
		t.Run("record", func(t *testing.T) {
			startNode(t, a, shape{containers: containers, processes: 5, mode: "waking", busyEvery: 5})
			agent := rig.Serve(t, rig.Command(t, "agent", "--state-dir", state))
			time.Sleep(recorded - 2*time.Second)
			must(t, agent.Stop())
		})
		var snapshots []*metric.Snapshot
		must(t, history.Read(t.Context(), history.Dir{Path: state, Logger: slog.Default()}, history.Query{}, func(s *metric.Snapshot) error {
			snapshots = append(snapshots, history.Clone(s))
			return nil
		}))
		if len(snapshots) < int(0.9*recorded.Seconds()) {
			t.Fatalf("the history has %d snapshots", len(snapshots))
		}
		if got := len(snapshots[len(snapshots)-1].Containers); got != containers+1 { // this test has a cgroup too
			t.Fatalf("the history has %d containers", got)
		}

		out := table{{"Measure", "At most", "Measured", "Verdict"}}
		row := func(measure string, limit, figure float64, unit string) {
			out.add(measure, in(unit)(limit), in(unit)(figure), verdict(figure <= limit))
		}
		row("A container-day, of which a fifth is busy", 1, float64(bytesIn(t, state))/1e6/containers/float64(len(snapshots))*86400, "MB")

		day, end := replay(t, snapshots, 1, 24*time.Hour)
		hour, hourRSS := timed(t, "why", "--state-dir", day, "--since", end.Add(-time.Hour).Format(time.RFC3339))
		whole, wholeRSS := timed(t, "why", "--state-dir", day, "--since", end.Add(-24*time.Hour).Format(time.RFC3339))
		row("`why` over an hour of 200 containers", 1, hour.Seconds(), "s")
		row(fmt.Sprintf("Its RSS over a day (%.0f s), against that over an hour (%.0f MiB)", whole.Seconds(), hourRSS/mib), 2, wholeRSS/hourRSS, "times")

		full, end := replay(t, snapshots, 5, 24*time.Hour)
		var slowest time.Duration
		random := rand.New(rand.NewPCG(1, 5))
		for range 30 {
			took, _ := timed(t, "top", "--state-dir", full, "--at", end.Add(-time.Duration(random.Int64N(int64(24*time.Hour-time.Minute)))).Format(time.RFC3339))
			slowest = max(slowest, took)
		}
		row(fmt.Sprintf("`top --at`, the slowest of 30 moments in a day of 1,000 containers (%d MiB)", bytesIn(t, full)/mib), 200, milliseconds(slowest), "ms")
		out.print("History")
	})
}

func bytesIn(t *testing.T, state string) (total int64) {
	must(t, filepath.WalkDir(filepath.Join(state, "history"), func(_ string, entry fs.DirEntry, err error) error {
		if info, _ := entry.Info(); err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return err
	}))
	return total
}

// replay fills a new store up to now with some copies of each container. Each copy is
// at another point of the recording.
func replay(t *testing.T, snapshots []*metric.Snapshot, copies int, length time.Duration) (state string, end time.Time) {
	state, end = t.TempDir(), time.Now()
	recorder, err := history.Open(history.Options{StateDir: state})
	must(t, err)
	loop := make([]metric.Snapshot, len(snapshots))
	for i := range loop {
		loop[i] = *snapshots[i]
		loop[i].Containers = nil
		for n := range copies {
			for _, c := range snapshots[(i+n*len(loop)/copies)%len(loop)].Containers {
				c.ID = fmt.Sprint(n, c.ID[1:])
				loop[i].Containers = append(loop[i].Containers, c)
			}
		}
		slices.SortFunc(loop[i].Containers, func(a, b metric.Container) int { return strings.Compare(a.ID, b.ID) })
	}
	feed := make(chan *metric.Snapshot)
	go func() {
		defer close(feed)
		for second := range int(length.Seconds()) {
			s := loop[second%len(loop)]
			s.Seq, s.Time = uint64(second+1), end.Add(time.Duration(second)*time.Second-length)
			feed <- &s
		}
	}()
	if recorder.Run(context.Background(), feed); recorder.Stats().DroppedParts > 0 {
		t.Fatalf("the recorder dropped some: %+v", recorder.Stats())
	}
	return state, end
}

// timed runs a command, and returns how long it took and its highest RSS.
func timed(t *testing.T, args ...string) (took time.Duration, rss float64) {
	cmd := rig.Command(t, args...)
	// A child that shares this process's memory until its exec would have that for its mark.
	cmd.Args, cmd.Path = append([]string{"time", "--format=%M"}, cmd.Args...), "/usr/bin/time"
	start := time.Now()
	out, err := cmd.CombinedOutput()
	took = time.Since(start)
	words := strings.Fields(string(out))
	if _, scanErr := fmt.Sscan(words[len(words)-1], &rss); err != nil || scanErr != nil {
		t.Fatalf("%v: %v\n%.500s", args, err, out)
	}
	return took, rss * 1024
}
