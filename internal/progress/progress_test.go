package progress

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A terminal keeps what was written, and applies eraseLine to it.
type terminal struct {
	mu      sync.Mutex
	written string
}

func (t *terminal) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.written += string(p)
	return len(p), nil
}

// after returns the screen when some time has passed on the fake clock.
func (t *terminal) after(d time.Duration) string {
	time.Sleep(d)
	synctest.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.Split(t.written, "\n")
	for i, line := range lines {
		parts := strings.Split(line, eraseLine)
		lines[i] = parts[len(parts)-1]
	}
	return strings.Join(lines, "\n")
}

func TestAShortReadWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var term terminal
		line := Start(&term, 80, "Reading")
		term.after(delay - time.Millisecond)
		line.Stop()
		if term.after(time.Minute); term.written != "" {
			t.Errorf("got %q", term.written)
		}
	})
}

func TestALongReadShowsHowFarItIsAndLeavesOnlyTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var term terminal
		line := Start(&term, 40, "Reading a\x1b.csv")
		for _, step := range []struct {
			do   func()
			want string
		}{
			{func() {}, "Reading a\ufffd1b.csv: 1s"},
			{func() { _, _ = io.ReadAll(line.Reader(strings.NewReader("ab"), 8)) }, "Reading a\ufffd1b.csv: 25%, 2s"},
			{func() { line.Step("Summing"); line.CountRecord(); line.CountRecord() }, "Summing: 2 records, 3s"},
			{func() { fmt.Fprintln(line, "a warning") }, "a warning\nSumming: 2 records, 4s"},
			{func() { line.Step(strings.Repeat("x", 99)) }, "a warning\n" + strings.Repeat("x", 12) + "…" + strings.Repeat("x", 22) + ": 5s"},
			{line.Stop, "a warning\n"},
			{line.Stop, "a warning\n"},
		} {
			step.do()
			if got := term.after(time.Second); got != step.want {
				t.Errorf("got %q, want %q", got, step.want)
			}
		}
	})
}

func TestANilLinePassesAReadThrough(t *testing.T) {
	var line *Line
	line.Step("Reading")
	line.CountRecord()
	line.Stop()
	if got, err := io.ReadAll(line.Reader(strings.NewReader("ab"), 2)); string(got) != "ab" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
