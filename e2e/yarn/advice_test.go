package yarn

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"jiffymon/e2e/internal/browser"
	"jiffymon/e2e/internal/rig"
	"jiffymon/metric"
)

type advisedWorkload struct {
	Name, Settings string
	Metrics        map[string]metric.Value
}

// testAdvice closes the loop: an oversized job runs five times, and then once with exactly
// what advise prints. The node checks physical and virtual memory as Hadoop's defaults have it.
func testAdvice(t *testing.T, c *cluster) {
	n := c.startNode(t, nodeOptions{site: properties{
		"yarn.nodemanager.resource.memory-mb":                   "16384",
		"yarn.nodemanager.vmem-pmem-ratio":                      "2.1",
		"yarn.nodemanager.aux-services":                         "timeline_collector,mapreduce_shuffle",
		"yarn.nodemanager.aux-services.mapreduce_shuffle.class": "org.apache.hadoop.mapred.ShuffleHandler",
	}})
	hub := rig.Serve(t, rig.Command(t, "hub", "--usage-dir", t.TempDir()))
	agent := startAgent(t, n, "--state-dir", t.TempDir(), "--heartbeat-url", hub.URL, "--heartbeat-interval=200ms")

	adviceAfter := func(runs int) (advice []advisedWorkload) {
		await(t, hub.Process, "advice for each role", func() error {
			out, err := rig.Command(t, "advise", "--from", hub.URL, "--format=json").Output()
			must(t, err)
			var reply struct{ Workloads []advisedWorkload }
			must(t, json.Unmarshal(out, &reply))
			advice = reply.Workloads
			got := map[string]metric.Value{}
			for _, w := range advice {
				got[w.Name] = w.Metrics["runs"]
			}
			if want := fmt.Sprintf("map[ana/words/map:%d ana/words/master:%[1]d ana/words/reduce:%[1]d]", runs); fmt.Sprint(got) != want {
				return fmt.Errorf("got %v, want %s", got, want)
			}
			return nil
		})
		return advice
	}
	for day := 1; day <= 5; day++ {
		countWords(t, c, day, "yarn.app.mapreduce.am.resource.mb=4096", "yarn.app.mapreduce.am.command-opts=-Xmx3072m", "mapreduce.map.memory.mb=4096", "mapreduce.reduce.memory.mb=4096")
	}
	var settings []string
	advised := map[string]metric.Value{}
	for _, w := range adviceAfter(5) {
		for line := range strings.SplitSeq(w.Settings, "\n") {
			if !strings.HasPrefix(line, "#") {
				settings = append(settings, line)
			}
		}
		advised[w.Name] = w.Metrics["advised_memory_bytes"]
	}
	table, err := rig.Command(t, "advise", "--from", hub.URL).Output()
	must(t, err)
	t.Logf("advise says:\n%s", table)

	countWords(t, c, 6, settings...)
	for _, w := range adviceAfter(6) {
		if reserved, _ := w.Metrics["reserved_memory_bytes"].Float(); metric.Of(reserved) != advised[w.Name] || !(reserved <= 2<<30) {
			t.Errorf("%s had 4 GiB, was advised %v, and then got %v", w.Name, advised[w.Name], reserved)
		}
		if again, _ := w.Metrics["advised_memory_bytes"].Float(); !(again <= 2<<30) {
			t.Errorf("%s ran with %v, and is now advised %v", w.Name, advised[w.Name], again)
		}
	}
	t.Run("Console", func(t *testing.T) { testConsole(t, agent.Server, hub) })
}

// testConsole looks at what those jobs did, as someone would who was not there.
func testConsole(t *testing.T, agent, hub *rig.Server) {
	b := browser.New(t)
	b.Open(agent.URL)
	b.CheckView("node", ".legend", "ana/words/map")
	b.Follow("header a", "Ended")
	b.Type("#filter", "words MAP")
	b.Await("#ended h2", "Ended 6")
	b.Follow("#ended tbody a", "container_")
	b.CheckView("container", "#advice pre", "mapreduce.map.memory.mb=")
	b.Await(".legend", "Reserved")
	b.Open(hub.URL + "/#view=workloads")
	b.CheckView("workloads", "#workloads tbody", "ana/words/reduce")
	b.CheckConduct(agent.Addr, hub.Addr)
}

// countWords runs a job with one attempt for each task, and checks its result.
func countWords(t *testing.T, c *cluster, day int, settings ...string) {
	t.Helper()
	dir, classpath := sharedDir(t), os.Getenv("JIFFYMON_TEST_HADOOP_CLASSPATH")
	host, err := os.Hostname()
	must(t, err)
	hosts := rig.WriteFile(t, "hosts", "127.0.0.1 localhost "+host+"\n")
	// These are for this machine, and so an administrator's. The job's own are left to the advice.
	java := "-XX:-UseContainerSupport -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.net.preferIPv4Stack=true -Djdk.net.hosts.file=" + hosts
	site := properties{
		"yarn.resourcemanager.hostname": c.site["yarn.resourcemanager.hostname"], "hadoop.tmp.dir": dir,
		"mapreduce.framework.name": "yarn", "mapreduce.application.classpath": strings.ReplaceAll(classpath, ":", ","),
		"yarn.app.mapreduce.am.staging-dir": filepath.Join(dir, "staging"), "yarn.app.mapreduce.am.admin-command-opts": java,
		"mapreduce.admin.map.child.java.opts": java, "mapreduce.admin.reduce.child.java.opts": java,
		"mapreduce.am.max-attempts": "1", "mapreduce.map.maxattempts": "1", "mapreduce.reduce.maxattempts": "1",
		"yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "100", "mapreduce.client.completion.pollinterval": "200", "mapreduce.client.progressmonitor.pollinterval": "200",
	}
	must(t, os.WriteFile(filepath.Join(dir, "core-site.xml"), []byte(site.xml()), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "mapred-site.xml"), []byte(site.xml()), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "yarn-site.xml"), []byte(site.xml()), 0o600))
	input, output := rig.WriteFile(t, "words", strings.Repeat("to be or not to be\n", 200_000)), filepath.Join(dir, "counts")

	args := append(strings.Fields(java), "--add-opens=java.base/java.lang=ALL-UNNAMED", "testdata/CountWords.java", fmt.Sprintf("-Dmapreduce.job.name=words 2026-01-%02d", day))
	for _, setting := range settings {
		args = append(args, "-D"+setting)
	}
	cmd := exec.Command("java", append(args, input, output)...)
	cmd.Env = append(os.Environ(), "CLASSPATH="+dir+":"+classpath, "HADOOP_USER_NAME=ana")
	run(t, cmd)
	counts, err := os.ReadFile(filepath.Join(output, "part-r-00000"))
	if string(counts) != "be\t400000\nnot\t200000\nor\t200000\nto\t400000\n" {
		t.Fatalf("got %q, %v", counts, err)
	}
}
