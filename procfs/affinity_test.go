package procfs

import (
	"testing"

	"jiffymon/internal/nodetest"
)

func TestAllowedCPUsAreListedAsTheKernelWould(t *testing.T) {
	tree := nodetest.NewTree(t, nodetest.Files{
		"1/status": "Name:\tCpus_allowed:\tff\nCpus_allowed:\t00000001,0000010d\nCpus_allowed_list:\t0,2-3,8,32\n",
		"2/status": "Name:\tb\nCpus_allowed:\t2\n",
		"3/status": "Name:\tc\n",
	})
	fs, err := Open(tree.Root)
	if err != nil {
		t.Fatal(err)
	}
	for want, mask := range map[string]CPUMask{"0,2-3,8,32": fs.AllowedCPUs(1), "0-3,8,32": fs.AllowedCPUs(1).Union(fs.AllowedCPUs(2)), "": fs.AllowedCPUs(3).Union(fs.AllowedCPUs(4))} {
		if mask.String() != want {
			t.Errorf("got %q, want %q", mask, want)
		}
	}
}
