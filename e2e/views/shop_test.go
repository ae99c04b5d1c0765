package views

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"jiffymon/internal/nodetest"
)

// A shop is a node whose pods are real cgroups with real processes.
type shop struct {
	flags []string
	// search is killed for memory when it is resumed, and report goes from 1% of a core to 18%.
	search, report *nodetest.Workload
}

const longPod = "recommendation-engine-feature-store-backfill-eu-west-"

// newShop starts them. Checkout is throttled, and has a build inside it. All stop within five minutes.
func newShop(t *testing.T) *shop {
	cgroups, links := nodetest.NewCgroups(t), t.TempDir()
	pods := 0
	pod := func(name, container string, mebibytes int, script string) (*nodetest.Workload, string) {
		pods++
		path := fmt.Sprintf("/kubepods/burstable/pod%s/%s", hash(-pods)[:32], hash(pods))
		must(0, os.Symlink("nowhere", filepath.Join(links, fmt.Sprintf("%s_shop_%s-%s.log", name, container, hash(pods)))))
		w := cgroups.Shell(path, script)
		cgroups.LimitMemory(path, mebibytes<<20)
		w.Resume()
		return w, path
	}
	const hold = `perl -e '$x = "x" x (%d << 19); $y = $x; sleep 300' &`
	const spin = `perl -MTime::HiRes=time,sleep -e 'alarm 300; for (;;) { $t = time + %g; 1 while time < $t; sleep %g }'`

	_, checkout := pod("checkout-5d8f7c9b6d-x2x4z", "app", 256, fmt.Sprintf(hold+spin, 90, 1.0, 0.0))
	if cgroups.Layout == "v2" {
		cgroups.Set(checkout, "cpu.max", "10000 100000")
	} else {
		cgroups.Set(checkout, "cpu.cfs_quota_us", "10000")
	}
	s := &shop{flags: []string{"--node-name=worker-7", "--discover=kubernetes,docker", "--docker-socket=", "--cgroup-root=" + cgroups.Root, "--kubernetes-log-dir=" + links, "--interval=500ms"}}
	s.search, _ = pod("search-0", "index", 64, "pause; work hold 200")
	s.report, _ = pod("report-7b9c6d5f4-k8s2v", "main", 512, fmt.Sprintf(hold+spin+"& low=$!; pause; kill $low;"+spin, 40, 0.001, 0.099, 0.018, 0.082))
	_, ci := pod("ci-runner-0", "docker", 128, "sleep 300")
	cgroups.Shell(ci+"/docker/"+hash(99), "sleep 300").Resume()
	for _, zone := range []string{"1a", "1b"} {
		pod(longPod+zone, "main", 1024, fmt.Sprintf(hold+"wait", 20))
	}
	s.search.Line()
	s.report.Line()
	return s
}
