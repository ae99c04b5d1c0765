package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// The kernel is the judge: it counts held files too, and kills what does not fit.
func TestAgentFitsItsMemoryLimitOnANodeWithTooManyContainers(t *testing.T) {
	const limit, fit, containers = 64 << 20, 1024, 1500
	own, node := nodetest.NewCgroups(t), nodetest.NewCgroups(t)
	if !own.Has("memory") {
		nodetest.Skip(t, "needs the memory controller")
	}
	for i := range containers {
		node.Create(fmt.Sprint("/c", i))
	}
	own.Create("/agent")
	own.LimitMemory("/agent", limit)

	agent := &serverProcess{cmd: exec.Command("sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, own.Dir("memory", "/agent"),
		testBinary(t), "agent", "--listen=127.0.0.1:0", "--discover=none", "--cgroup-root", node.Root, "--cgroup=/*")}
	agent.start(t)

	var snap metric.Snapshot
	eventually(t, "it has taken three samples", func() bool {
		status, body := agent.get(t, "/api/v1/snapshot")
		return status == http.StatusOK && json.Unmarshal([]byte(body), &snap) == nil && snap.Seq >= 3
	})
	if omitted := snap.Node.Metrics.ContainersOmitted; omitted != metric.Of(containers-fit) {
		t.Errorf("%v containers were left out", omitted)
	}
	agent.stop(t)
}
