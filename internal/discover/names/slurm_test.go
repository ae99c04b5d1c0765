package names

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// jobText has the lines that matter of scontrol --details show job. e2e/guest asks a real one.
func jobText(id, name, nodes string) string {
	return "JobId=" + id + " ArrayJobId=7 ArrayTaskId=2 JobName=" + name + `
   UserId=ann(1000) GroupId=ann(1000) MCS_label=N/A
   Priority=4294901759 Nice=0 Account=physics QOS=(null)
   Partition=gpu AllocNode:Sid=login:1
   NumNodes=5 NumCPUs=36 NumTasks=9 CPUs/Task=4 ReqB:S:C:T=0:0:*:*
` + nodes + `
   MinCPUsNode=4 MinMemoryNode=1G MinTmpDiskNode=0
   Comment=for the paper, jiffymon/workload=paper
     Nodes=forged CPU_IDs=0-99 Mem=1 GRES=

`
}

func TestAJobsShareOfThisNodeIsItsReservation(t *testing.T) {
	const even = "     Nodes=a[01-03,10] CPU_IDs=0-5,8,10 Mem=1024 GRES=gpu:a100:1(IDX:0),gpu:t4:2(IDX:1,3)"
	const uneven = even + "\n     Nodes=b1,rack[1-2]-n[7-9] CPU_IDs=0-3 Mem=0 GRES=shard:2(2/8)"
	for _, c := range []struct{ text, node, want string }{
		{jobText("7", "sim 1", uneven), "a02.example.org", "ann gpu sim 1 8 1073741824 3"},
		{jobText("7", "sim 1", uneven), "rack2-n8", "ann gpu sim 1 4 unlimited unsupported"},
		{jobText("7", "sim 1", uneven), "a2", "ann gpu sim 1 unsupported unsupported unsupported"},
		{jobText("7", "sim 1", even), "forged", "ann gpu sim 1 8 1073741824 3"},
		{jobText("71", "other", even) + jobText("7", "last", uneven), "b1", "ann gpu last 4 unlimited unsupported"},
		{jobText("7", "x\n   UserId=root(0)", even), "a01", "   unsupported unsupported unsupported"},
	} {
		e := parseJob(c.text, "7", c.node)
		if got := fmt.Sprintf("%s %s %s %v %v %v", e.user, e.queue, e.labels[metric.LabelAppName], e.vcores, e.memory, e.gpus); got != c.want {
			t.Errorf("on %s: got %q, want %q", c.node, got, c.want)
		}
	}
	if got := fmt.Sprint(parseJob(jobText("7", "n", even), "7", "a01").labels); got != "map[account:physics app_name:n jiffymon/workload:paper tasks_per_node:2]" {
		t.Errorf("got %s", got)
	}
}

func TestSlurmIsAskedOnceForEachJob(t *testing.T) {
	nodetest.NeedLinux(t)
	script := filepath.Join(t.TempDir(), "scontrol")
	if err := os.WriteFile(script, []byte(`#!/bin/sh
echo "$4" >>"$0.asked"
case $4 in
7) echo '`+jobText("7", "sim", "")+`' ;;
8) echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1 ;;
*) echo 'Unable to contact slurm controller' >&2; exit 1 ;;
esac`), 0o700); err != nil {
		t.Fatal(err)
	}
	s := Slurm(script, "n", nil).(*slurm)
	for range 2 {
		index, err := s.fetch(t.Context(), []string{"job_7", "job_8", "job_9", "job_10"})
		if err == nil || !strings.Contains(err.Error(), "Unable to contact") || index["job_7"].user != "ann" || index["job_9"] != nil {
			t.Errorf("got %v and %v", index, err)
		}
	}
	if asked, _ := os.ReadFile(script + ".asked"); string(asked) != "7\n8\n9\n10\n" {
		t.Errorf("it asked about %q", asked)
	}
}

func TestACommandLineGivesTheRoleAndTheHeap(t *testing.T) {
	const child = "/bin/bash -c /opt/jdk/bin/java -Xmx200m -Xmx3g org.apache.hadoop.mapred.YarnChild 10.0.0.1 4000 attempt_1_0001_"
	for command, want := range map[string]string{
		child + "m_000000_0 2": "mapreduce map 3221225472",
		child + "r_000000_0 2": "mapreduce reduce 3221225472",
		"java -XX:MaxRAMPercentage=75.0 org.apache.spark.executor.YarnCoarseGrainedExecutorBackend": "spark executor 75.0%",
		"java -jar app.jar":                   " worker unseen",
		"python -Xmx1g":                       " worker ",
		"/bin/bash /data/launch_container.sh": "  ",
	} {
		framework, role := roleOf("container_1_0001_01_000002", strings.Fields(command))
		if heap, _ := heapOf(strings.Fields(command)); framework+" "+role+" "+heap != want {
			t.Errorf("%s: got %q, %q and %q", command, framework, role, heap)
		}
	}
}
