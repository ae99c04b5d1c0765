package agent

import (
	"testing"

	"jiffymon/internal/nodetest"
)

func TestBootTimeIsTheKernelsOrUnknown(t *testing.T) {
	proc := nodetest.NewTree(t, nodetest.Files{"known/stat": "btime 1700000000\n", "unknown/stat": "ctxt 1\n"})
	if got := bootTime(proc.Root + "/known"); got.Unix() != 1700000000 {
		t.Errorf("got %v", got)
	}
	if got := bootTime(proc.Root + "/unknown"); !got.IsZero() {
		t.Errorf("got %v", got)
	}
}
