//go:build unix

package ledger

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"jiffymon/metric"
)

const victimVariable = "JIFFYMON_TEST_LEDGER_VICTIM"

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimVariable); dir != "" {
		round, _ := strconv.Atoi(os.Args[1])
		if err := victim(dir, round); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// victim acts as an agent until it is killed. Its checkpoints name containers
// that are about to end, and at its start it reports the end of those in the
// last one that have no record, as the monitor does. It prints each new record that it serves.
func victim(dir string, round int) error {
	l, err := Open(Options{Dir: dir, segmentBytes: 16 << 10})
	if err != nil {
		return err
	}
	recorded := map[string]bool{}
	state, err := l.Recover(func(rec *metric.Record) { recorded[rec.ID] = true })
	if err != nil {
		return err
	}
	cursor := l.log.Load().Next() - 1
	l.Start()
	for field := range strings.FieldsSeq(string(state)) {
		if n, _ := strconv.Atoi(field); !recorded[record(n).ID] {
			l.Finished(record(n))
		}
	}
	for n, end := round*1e6, time.Now().Add(time.Minute); time.Now().Before(end); n++ {
		if n%3 == 0 {
			l.Checkpoint(func() ([]byte, error) { return fmt.Append(nil, n, n+1, n+2, n+3), nil })
		}
		l.Finished(record(n))
		for waiting := true; waiting; time.Sleep(100 * time.Microsecond) {
			waiting = l.Stats().Pending > 4
			served, err := l.After(cursor, 100)
			if err != nil {
				return err
			}
			for _, rec := range served {
				cursor = rec.Seq
				fmt.Println(rec.Seq, rec.ID)
			}
		}
	}
	return nil
}

func TestKillNineLosesNoServedRecordAndDoublesNone(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	dir, random := t.TempDir(), rand.New(rand.NewPCG(47, 12))
	served := map[uint64]string{}
	rounds := 200
	if testing.Short() {
		rounds = 30
	}
	for round := range rounds {
		cmd := exec.Command(self, strconv.Itoa(round))
		cmd.Env, cmd.Stderr = append(os.Environ(), victimVariable+"="+dir), os.Stderr
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		lines := bufio.NewScanner(out)
		note := func() {
			var seq uint64
			var id string
			_, err := fmt.Sscan(lines.Text(), &seq, &id)
			if other, taken := served[seq]; err != nil || taken {
				t.Errorf("round %d: served %q, and that seq was %q: %v", round, lines.Text(), other, err)
			}
			served[seq] = id
		}
		// With no record to wait for, it is killed as it starts.
		for wanted := random.IntN(5); wanted > 0 && lines.Scan(); wanted-- {
			note()
		}
		time.Sleep(time.Duration(random.IntN(4000)) * time.Microsecond)
		must(t, cmd.Process.Kill())
		for lines.Scan() {
			note()
		}
		if _ = cmd.Wait(); cmd.ProcessState.Exited() {
			t.Fatalf("round %d ended by itself", round)
		}
	}

	count, stored := len(served), map[string]bool{}
	for _, rec := range open(t, Options{Dir: dir}).all() {
		if stored[rec.ID] {
			t.Errorf("%s is stored twice", rec.ID)
		}
		if stored[rec.ID] = true; served[rec.Seq] == rec.ID {
			delete(served, rec.Seq)
		}
	}
	if count < rounds || len(served) > 0 {
		t.Errorf("of %d records that were served, these are lost: %v", count, served)
	}
	t.Logf("%d records served, %d stored", count, len(stored))
}
