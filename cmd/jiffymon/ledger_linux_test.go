package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

var killRounds = flag.Int("kill-rounds", 20, "number of agents that the ledger's test kills")

func finishedAfter(t *testing.T, agent *serverProcess, seq uint64) []metric.Record {
	t.Helper()
	var page struct{ Finished []metric.Record }
	if _, body := agent.get(t, fmt.Sprint("/api/v1/finished?limit=10000&after=", seq)); json.Unmarshal([]byte(body), &page) != nil {
		t.Fatalf("got %s", body)
	}
	return page.Finished
}

// sleeper starts a process that runs until end is called, and returns the flag
// that names it to an agent.
func sleeper(t *testing.T, name string) (flag string, end func()) {
	cmd := background(t, exec.Command("sleep", "300"))
	return fmt.Sprintf("--pid=%s=%d", name, cmd.Process.Pid), func() {
		_ = cmd.Process.Kill() // it may have been ended
		_ = cmd.Wait()
	}
}

func stateAgent(t *testing.T, dir string, args ...string) *serverProcess {
	t.Helper()
	return startServer(t, append([]string{"agent", "--discover=none", "--interval=10ms", "--state-dir", dir}, args...)...)
}

// With -kill-rounds 200, of 1,174 records served, none was lost and none doubled.
func TestAgentThatIsKilledLosesNoServedRecordAndDoublesNone(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(4, 5))
	var served []metric.Record
	var cursor uint64
	for round := range *killRounds {
		var flags []string
		var ends []func()
		for i := range 6 {
			flag, end := sleeper(t, fmt.Sprint("job-", round, "-", i))
			flags, ends = append(flags, flag), append(ends, end)
		}
		agent := stateAgent(t, dir, flags...)
		poll := func() {
			for _, rec := range finishedAfter(t, agent, cursor) {
				served, cursor = append(served, rec), rec.Seq
			}
		}
		// Some jobs end well before the kill, some about then, and some after it.
		for _, end := range ends[:random.IntN(len(ends)+1)] {
			end()
			time.Sleep(time.Duration(random.IntN(15_000)) * time.Microsecond)
			poll()
		}
		if round%2 == 0 {
			ends[len(ends)-1]()
			eventually(t, "a record is served", func() bool {
				poll()
				return cursor > 0 && strings.HasPrefix(served[len(served)-1].ID, fmt.Sprint("job-", round, "-"))
			})
		}
		time.Sleep(time.Duration(random.IntN(5000)) * time.Microsecond)
		if err := agent.cmd.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		_ = agent.cmd.Wait() // killed
		for _, end := range ends {
			end()
		}
	}

	stored := finishedAfter(t, stateAgent(t, dir), 0)
	if len(stored) < len(served) || !reflect.DeepEqual(stored[:len(served)], served) {
		t.Errorf("these were served:\n%v\nand these are stored:\n%v", served, stored)
	}
	ids, incomplete := map[string]bool{}, 0
	for _, rec := range stored {
		if ids[rec.ID] {
			t.Errorf("%s has two records", rec.ID)
		}
		if ids[rec.ID] = true; !rec.Complete {
			incomplete++
		}
	}
	t.Logf("of %d jobs, %d were served and %d stored, %d of them as incomplete", 6**killRounds, len(served), len(stored), incomplete)
}

func TestContainerThatEndsWhileTheAgentIsDownGetsAnIncompleteRecord(t *testing.T) {
	dir := t.TempDir()
	job, end := sleeper(t, "job")
	stateAgent(t, dir, job).stop(t)
	end()
	agent := stateAgent(t, dir)
	eventually(t, "there is a record", func() bool { return len(finishedAfter(t, agent, 0)) > 0 })
	if got := finishedAfter(t, agent, 0); len(got) != 1 || got[0].ID != "job" || got[0].Complete || !got[0].Metrics.CPUSeconds.Available() {
		t.Errorf("got %v", got)
	}
}

func TestAgentRefusesAStateDirectoryThatIsInUseOrNewer(t *testing.T) {
	inUse := t.TempDir()
	stateAgent(t, inUse)
	const state = `{"version":99}`
	newer := fmt.Sprintf(`{"format":"jiffymon-checkpoint","version":1,"crc":"%08x"}`+"\n"+state, crc32.ChecksumIEEE([]byte(state)))
	checkpoint := writeFile(t, "checkpoint", newer)
	for dir, want := range map[string]string{
		inUse:                    "another agent is using it",
		filepath.Dir(checkpoint): "from a later release",
		checkpoint:               "not a directory",
	} {
		got := jiffymon(t, "agent", "--discover=none", "--listen=127.0.0.1:0", "--state-dir", dir)
		if got.status != exitFailed || !strings.Contains(got.stderr, want) {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
	if after, err := os.ReadFile(checkpoint); string(after) != newer {
		t.Errorf("the newer checkpoint became %s (%v)", after, err)
	}
}

// smallDisk runs the test again in a mount namespace, and there returns a tmpfs of
// that size. In the first run it returns "".
func smallDisk(t *testing.T, size string) (dir string) {
	t.Helper()
	nodetest.NeedRoot(t)
	const variable = "TEST_SMALL_DISK"
	if dir = os.Getenv(variable); dir != "" {
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	// A command that ran in this process has given up CAP_SYS_ADMIN. A new program has it again.
	if exec.Command("unshare", "--mount", "true").Run() != nil {
		nodetest.Skip(t, "needs a mount namespace")
	}
	again := exec.Command("unshare", "--mount", testBinary(t), "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), variable+"="+t.TempDir())
	if out, err := again.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return ""
}

func TestAgentGoesOnSamplingWhileItsDiskIsFull(t *testing.T) {
	dir := smallDisk(t, "256k")
	if dir == "" {
		return
	}
	filler := filepath.Join(dir, "filler")
	if err := os.WriteFile(filler, make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}

	job, end := sleeper(t, "job")
	agent := stateAgent(t, filepath.Join(dir, "state"), job)
	end()
	eventually(t, "the record waits, and a failure is counted", func() bool {
		_, body := agent.get(t, "/metrics")
		return strings.Contains(body, "jiffymon_ledger_pending_records 1\n") && !strings.Contains(body, "jiffymon_ledger_write_failures_total 0\n")
	})
	seq := func() uint64 {
		_, body := agent.get(t, "/api/v1/snapshot")
		return snapshots(t, body)[0].Seq
	}
	first := seq()
	eventually(t, "it samples again", func() bool { return seq() > first })
	if status, _ := agent.get(t, "/readyz"); status != http.StatusOK || len(finishedAfter(t, agent, 0)) > 0 {
		t.Errorf("/readyz gives %d, and these are served: %v", status, finishedAfter(t, agent, 0))
	}

	if err := os.Remove(filler); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the record is served", func() bool { return len(finishedAfter(t, agent, 0)) == 1 })
	agent.stop(t)
}
