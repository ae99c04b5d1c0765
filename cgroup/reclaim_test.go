package cgroup

import (
	"fmt"
	"os"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

func TestV2CountsReclaimWithoutKswapdAndHugeFaultsBySize(t *testing.T) {
	tree := nodetest.NewTree(t, files{"cgroup.controllers": ""})
	tree.Write("c", files{"memory.stat": "pgsteal 900\npgsteal_kswapd 200\npgfault 7\nthp_fault_alloc 2\n"})
	m := read(t, openGroup(t, tree.Root, "/c")).Memory
	if m.Reclaims != metric.Of(700) || m.Faults != metric.Of(7+2*os.Getpagesize()/8) {
		t.Errorf("got %v reclaims and %v faults", m.Reclaims, m.Faults)
	}
}

func TestV1CountsTheHitsOfEveryLimitAsReclaim(t *testing.T) {
	tree := nodetest.NewTree(t, nil)
	for dir, hits := range map[string]int{"memory/pod": 10, "memory/pod/c": 1} {
		tree.Write(dir, files{
			"memory.limit_in_bytes": "268435456\n", "memory.usage_in_bytes": "268435456\n", "memory.stat": "total_cache 268435456\n",
			"memory.failcnt": fmt.Sprintln(hits), "memory.memsw.failcnt": fmt.Sprintln(2 * hits),
		})
	}
	if got := read(t, openGroup(t, tree.Root, "/pod/c")).Memory.Reclaims; got != metric.Of(33) {
		t.Errorf("got %v, want 33", got)
	}
}
