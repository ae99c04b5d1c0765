package nodetest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"
)

const (
	cappedVariable = "JIFFYMON_TEST_CAPPED"

	// cappedSeconds is CPU time, which a busy machine does not stretch.
	cappedSeconds = 30
)

// Capped runs the test of a limit in a process of its own, and fails it if that
// grows by more than so many MiB of resident memory, or uses 30 seconds of CPU.
// The kernel stops a runaway, so the input can be as large as it needs to be.
//
// Call it first in a test or subtest: whatever precedes it runs twice. With -short
// it skips the test, as the race detector needs, since that multiplies both figures.
func Capped(t *testing.T, mebibytes int64, test func(*testing.T)) {
	t.Helper()
	NeedLinux(t)
	if testing.Short() {
		t.Skip("tests of limits are slow")
	}
	if os.Getenv(cappedVariable) == t.Name() {
		runCapped(t, mebibytes<<20, test)
		return
	}
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self, "-test.v", "-test.timeout=8m", "-test.run="+strings.Join(levels, "/"))
	// With more threads than a busy machine runs, the collector falls behind and garbage piles up.
	cmd.Env = append(os.Environ(), cappedVariable+"="+t.Name(), "GOMAXPROCS=2")
	output, err := cmd.CombinedOutput()
	switch {
	case err == nil && bytes.Contains(output, []byte("--- PASS: "+t.Name()+" ")):
	case err == nil && bytes.Contains(output, []byte("--- SKIP: "+t.Name()+" ")):
		t.Skipf("%s", output)
	default:
		t.Fatalf("under a cap of %d MiB and %d s of CPU: %v\n%.8000s", mebibytes, cappedSeconds, cmd.ProcessState, output)
	}
}

func runCapped(t *testing.T, allowed int64, test func(*testing.T)) {
	t.Helper()
	debug.SetMemoryLimit(allowed * 3 / 4) // garbage is not held against the test
	// The kernel limits mappings, and threads map far more than they touch. So
	// its limit is only the backstop, and the verdict is the resident peak's.
	must(t, restrict(ownMemory(t, "VmData")+allowed+1<<30, cappedSeconds))
	before := ownMemory(t, "VmRSS")
	test(t)
	if grown := ownMemory(t, "VmHWM") - before; grown > allowed {
		t.Errorf("resident memory grew by %d MiB", grown>>20)
	}
}

// ownMemory returns a size from /proc/self/status, in bytes.
func ownMemory(t *testing.T, key string) (size int64) {
	t.Helper()
	status, err := os.ReadFile("/proc/self/status")
	must(t, err)
	_, line, _ := strings.Cut(string(status), "\n"+key+":")
	_, err = fmt.Sscan(line, &size)
	must(t, err)
	return size << 10
}
