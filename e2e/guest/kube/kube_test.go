// Package kube tests the image, the plain manifest and the chart under a real
// kubelet. ../kube.sh runs it.
package kube

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"jiffymon/e2e/internal/rig"
	"jiffymon/metric"
)

const mib = 1 << 20

func TestDaemonSet(t *testing.T) {
	images := os.Getenv("KUBE_IMAGES")
	if images == "" {
		t.Skip("needs what e2e/guest/kube.sh installs and builds")
	}
	for _, c := range []struct{ layout, driver string }{{"v2", "systemd"}, {"v1", "cgroupfs"}} {
		t.Run(c.layout, func(t *testing.T) {
			startCluster(t, c.layout, c.driver, images)
			testDaemonSet(t)
		})
	}
}

func testDaemonSet(t *testing.T) {
	defer func() {
		if t.Failed() {
			describeCluster(t)
		}
	}()
	deploy := rig.Root(t) + "/deploy/kubernetes"

	run(t, "kubectl", "apply", "-f", deploy+"/jiffymon.yaml")
	await(t, "rollout status -n jiffymon daemonset/jiffymon")
	agent := forward(t, "daemonset/jiffymon", 14712)
	kubectl(t, "apply -f pods.yaml")
	await(t, "wait -f pods.yaml --for condition=Ready")

	t.Run("ListsEachContainerAndNoPause", func(t *testing.T) { testListsEachContainer(t, agent) })
	t.Run("RequestsAndLimits", func(t *testing.T) { testRequestsAndLimits(t, agent) })
	t.Run("NetworkOncePerPod", func(t *testing.T) { testNetworkOncePerPod(t, agent) })
	t.Run("AgreesWithTheKubelet", func(t *testing.T) { testAgreesWithTheKubelet(t, agent) })
	t.Run("RecordsAJobAndAnOOMKill", func(t *testing.T) { testRecordsEnds(t, agent) })
	t.Run("CommandsWorkInThePod", testCommands)
	t.Run("RecordsAreClosedToThePodNetwork", func(t *testing.T) {
		if out, err := reportOverPodNetwork(t); err == nil || !strings.Contains(out, "status 403") {
			t.Errorf("got %v: %s", err, out)
		}
	})
	t.Run("ChartWithAHub", func(t *testing.T) { testChart(t, agent, deploy+"/chart") })
}

// testChart has Helm take over and add the hub, which replaces the agent's pod.
func testChart(t *testing.T, agent, chart string) {
	records, pod := finished(t, agent), agentPod(t)
	installChart(t, chart)
	if agentPod(t) == pod {
		t.Fatalf("the pod %s was not replaced", pod)
	}
	agent = forward(t, "daemonset/jiffymon", 14712)

	t.Run("LedgerOutlivesThePod", func(t *testing.T) {
		now := finished(t, agent)
		if len(records) == 0 || len(now) < len(records) || !reflect.DeepEqual(now[:len(records)], records) {
			t.Errorf("the old pod served\n%+v\nand the new one\n%+v", records, now)
		}
	})
	t.Run("RecordsNeedTheChartsToken", func(t *testing.T) {
		if out, err := reportOverPodNetwork(t, "--from-token-file="); err == nil || !strings.Contains(out, "status 401") {
			t.Errorf("without the token, got %v: %s", err, out)
		}
		if out, err := reportOverPodNetwork(t); err != nil || !strings.Contains(out, "default/oom") {
			t.Errorf("with the token, got %v: %s", err, out)
		}
	})
	t.Run("CopiesPodLabels", func(t *testing.T) {
		waitFor(t, "the label", func() error {
			if labels := containers(t, agent)["default/guaranteed/main"].Labels; !slices.Contains(slices.Collect(maps.Values(labels)), "search") {
				return fmt.Errorf("the labels are %v", labels)
			}
			return nil
		})
	})
	t.Run("EBPFCompletesRecords", func(t *testing.T) {
		testCommands(t)
		report := kubectl(t, "exec -n jiffymon daemonset/jiffymon -- jiffymon check")
		if !strings.Contains(report, "figures of cgroups agree with their files") || !strings.Contains(report, "uid 65532") {
			t.Errorf("check says:\n%s", report)
		}
		job, oom := testRecordsEnds(t, agent)
		if !job.Complete || !oom.Complete || job.Metrics.ExitCode != metric.Of(0) || oom.Metrics.ExitCode != metric.Of(137) {
			t.Errorf("got %+v and %+v", job, oom)
		}
	})
	t.Run("HubHearsTheAgent", testHubHearsTheAgent)
	if strings.Contains(t.Name(), "/v2/") { // it takes ten minutes, and does not depend on the layout
		t.Run("AdviceForACronJob", testAdvice)
	}
	t.Run("SchedulerAcceptsItsConfiguration", testSchedulerConfiguration)
	t.Run("ReinstallAndUpgrade", func(t *testing.T) { testReinstallAndUpgrade(t, chart, len(records)) })
}

func agentPod(t *testing.T) string {
	t.Helper()
	return kubectl(t, "get pods -n jiffymon -l app.kubernetes.io/component=agent -o name")
}

// reportOverPodNetwork asks the agent for its records at its pod's address. It
// clears the state directory, which the pod's environment would add as a second source.
func reportOverPodNetwork(t *testing.T, args ...string) (string, error) {
	t.Helper()
	pod := strings.TrimSpace(agentPod(t))
	address := net.JoinHostPort(kubectl(t, "get -n jiffymon -o jsonpath={.status.podIP} "+pod), "14712")
	args = append([]string{"exec", "-n", "jiffymon", pod, "--", "jiffymon", "report", "--state-dir=", "--from", "http://" + address}, args...)
	out, err := exec.Command("kubectl", args...).CombinedOutput()
	return string(out), err
}

func fullName(id metric.Identity) string { return id.Queue + "/" + id.App + "/" + id.Name }

// containers returns the agent's containers of pods, by namespace/pod/container
// or, until they have a name, by id.
func containers(t *testing.T, agent string) map[string]metric.Container {
	t.Helper()
	var s metric.Snapshot
	waitFor(t, "a snapshot", func() error { return rig.GetJSON(agent+"/api/v1/snapshot", &s) })
	if s.Node.Name != node { // the pod's host name is its own
		t.Fatalf("the agent calls the node %q", s.Node.Name)
	}
	found := map[string]metric.Container{}
	for _, c := range s.Containers {
		switch {
		case c.Runtime != metric.Kubernetes:
		case c.Name == "":
			found[c.ID] = c
		default:
			found[fullName(c.Identity)] = c
		}
	}
	return found
}

func finished(t *testing.T, agent string) []metric.Record {
	t.Helper()
	var reply struct{ Finished []metric.Record }
	// The chart makes a token, and the plain manifest has none.
	token := kubectl(t, "get secret -n jiffymon jiffymon-api --ignore-not-found -o go-template={{.data.token|base64decode}}")
	if err := rig.GetJSON(strings.Replace(agent, "//", "//:"+token+"@", 1)+"/api/v1/finished", &reply); err != nil {
		t.Fatal(err)
	}
	return reply.Finished
}

func testListsEachContainer(t *testing.T, agent string) {
	waitFor(t, "the agent to list what the kubelet runs", func() error {
		ids := map[string]string{}
		for name, c := range containers(t, agent) {
			ids[name] = c.ID
		}
		if want := running(t); !maps.Equal(ids, want) {
			return fmt.Errorf("it lists %v, want %v", ids, want)
		}
		return nil
	})
}

func testRequestsAndLimits(t *testing.T, agent string) {
	type spec struct {
		qos                        string
		cpuRequest, cpuLimit       metric.Value
		memoryRequest, memoryLimit metric.Value
	}
	// With no memory limit of its own, a container has the kubelet's for all
	// pods, which here is the node's capacity.
	var capacityKiB int
	if _, err := fmt.Sscanf(kubectl(t, "get node/"+node+" -o jsonpath={.status.capacity.memory}"), "%dKi", &capacityKiB); err != nil {
		t.Fatal(err)
	}
	none, all := metric.Absent(metric.Unlimited), metric.Of(capacityKiB<<10)
	for name, want := range map[string]spec{
		"default/guaranteed/main":   {"guaranteed", metric.Of(0.25), metric.Of(0.25), metric.Of(96 * mib), metric.Of(96 * mib)},
		"default/burstable/main":    {"burstable", metric.Of(0.1), metric.Of(0.5), metric.Of(32 * mib), metric.Of(128 * mib)},
		"default/burstable/sidecar": {"burstable", metric.Of(0.05), none, metric.Of(16 * mib), all},
		"default/besteffort/main":   {"besteffort", none, none, none, all},
	} {
		waitFor(t, "the requests and limits of "+name, func() error {
			c := containers(t, agent)[name]
			m, image := c.Metrics, c.Labels[metric.LabelImage]
			got := spec{c.Labels[metric.LabelQoS], m.AllocatedVCores, m.CPULimitCores, m.AllocatedMemoryBytes, m.MemoryLimitBytes}
			if got != want || image != "localhost/workload:devel" {
				return fmt.Errorf("got %s with %v %v %v %v %v", image, got.qos, got.cpuRequest, got.cpuLimit, got.memoryRequest, got.memoryLimit)
			}
			return nil
		})
	}
}

func testNetworkOncePerPod(t *testing.T, agent string) {
	want := map[string]int{"guaranteed": 1, "burstable": 1, "besteffort": 1} // and none for host-network
	waitFor(t, "network counters", func() error {
		got := map[string]int{}
		for _, c := range containers(t, agent) {
			if c.Queue == "default" && c.Metrics.Network.ReceiveBytes.Available() {
				got[c.App]++
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("containers with counters, by pod: %v, want %v", got, want)
		}
		return nil
	})
}

func testRecordsEnds(t *testing.T, agent string) (job, oom metric.Record) {
	earlier := len(finished(t, agent))
	kubectl(t, "apply -f ending.yaml")
	await(t, "wait job/job --for condition=Complete")
	await(t, "wait pod/oom --for jsonpath={.status.phase}=Failed")
	if code := kubectl(t, "get pod/oom -o jsonpath={.status.containerStatuses[0].state.terminated.exitCode}"); code != "137" {
		t.Fatalf("the pod that should be killed exited with %s", code)
	}
	jobPod := kubectl(t, "get pods -l job-name=job -o jsonpath={.items[0].metadata.name}")
	// This ends their pause containers too, which must leave no record.
	await(t, "delete -f ending.yaml --cascade=foreground")

	want := []string{"default/" + jobPod + "/worker", "default/oom/glutton"}
	records := map[string]metric.Record{}
	waitFor(t, "the two records", func() error {
		var names []string
		for _, r := range finished(t, agent)[earlier:] {
			if r.Runtime == metric.Kubernetes {
				names, records[r.Name] = append(names, fullName(r.Identity)), r
			}
		}
		if slices.Sort(names); !slices.Equal(names, want) {
			return fmt.Errorf("the ledger has %q, want %q", names, want)
		}
		return nil
	})

	job, oom = records["worker"], records["glutton"]
	for _, r := range []metric.Record{job, oom} {
		m := r.Metrics
		t.Logf("%s: complete %t, CPU %s s in %s s, peak %s of %s bytes, OOM kills %s",
			r.Name, r.Complete, m.CPUSeconds, m.DurationSeconds, m.MemoryPeakBytes, m.MemoryLimitBytes, m.OOMKills)
	}
	// The runtime's set-up is charged to the container, and is slow here.
	if m := job.Metrics; !within(m.CPUSeconds, metric.Of(3), metric.Of(12)) ||
		!within(m.MemoryPeakBytes, metric.Of(20*mib), metric.Of(48*mib)) ||
		m.AllocatedMemoryBytes != metric.Of(48*mib) || m.OOMKills != metric.Of(0) || job.Start.IsZero() {
		t.Errorf("the job used 3 s and 20 MiB of the 48 it asked for, and its record is %+v", job)
	}
	if m := oom.Metrics; !within(m.OOMKills, metric.Of(1), metric.Of(2)) || m.MemoryLimitBytes != metric.Of(64*mib) {
		t.Errorf("the pod was killed at 64 MiB, and its record has %+v", m)
	}
	return job, oom
}

func testCommands(t *testing.T) {
	for command, want := range map[string]string{
		"sample": "sidecar",
		"report": "default/oom",
		"check":  "/host/sys/fs/cgroup",
	} {
		if out := kubectl(t, "exec -n jiffymon daemonset/jiffymon -- jiffymon "+command); !strings.Contains(out, want) {
			t.Errorf("jiffymon %s does not mention %s:\n%s", command, want, out)
		}
	}
}

// within reports whether all three are available, and low <= v <= high.
func within(v, low, high metric.Value) bool {
	margin, ok := v.Sub(low).Min(high.Sub(v)).Float()
	return ok && margin >= 0
}
