package main

import (
	"os"
	"strings"
	"testing"

	"jiffymon/internal/nodetest"
)

func TestPodThatEndsBeforeItsLinkIsMadeHasANamedRecord(t *testing.T) {
	live, links := nodetest.NewCgroups(t), t.TempDir()
	const pod = "/kubepods/podd55401a0-fd8e-4f87-b890-f9db97e49417"
	id := strings.Repeat("a", 64)
	live.Create(pod)
	agent := startServer(t, "agent", "--discover=kubernetes", "--interval=50ms", "--state-dir", t.TempDir(),
		"--cgroup-root", live.Root, "--kubernetes-log-dir", links)
	listed := func() bool {
		_, snapshot := agent.get(t, "/api/v1/snapshot")
		return strings.Contains(snapshot, id)
	}

	job := live.Shell(pod+"/"+id, "true")
	eventually(t, "the container is listed", listed)
	job.Resume()
	job.Wait()
	live.Remove(pod + "/" + id)
	eventually(t, "the container has gone", func() bool { return !listed() })
	if err := os.WriteFile(links+"/report-x7_batch_worker-"+id+".log", nil, 0o600); err != nil {
		t.Fatal(err)
	}

	eventually(t, "it has a record", func() bool { return len(finishedAfter(t, agent, 0)) > 0 })
	if records := finishedAfter(t, agent, 0); len(records) != 1 || records[0].Name != "worker" || records[0].App != "report-x7" || records[0].Queue != "batch" {
		t.Errorf("got %+v", records)
	}
}
