package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

const (
	yarnApp       = "application_1410901177871_0001"
	yarnContainer = "container_e17_1410901177871_0001_01_000005"
)

// yarnConf returns a directory whose yarn-site.xml sets a property on each line
// from the second.
func yarnConf(t *testing.T, properties ...string) string {
	text := []byte("<configuration>\n")
	for _, p := range properties {
		name, value, _ := strings.Cut(p, "=")
		text = fmt.Appendf(text, "<property><name>yarn.nodemanager.%s</name><value>%s</value></property>\n", name, value)
	}
	return filepath.Dir(writeFile(t, "yarn-site.xml", string(text)+"</configuration>"))
}

// yarnLocalDir returns a local directory with one pid file.
func yarnLocalDir(t *testing.T, pid int) string {
	file := filepath.Join("nmPrivate", yarnApp, yarnContainer, yarnContainer+".pid")
	return nodetest.NewTree(t, nodetest.Files{file: fmt.Sprintln(pid)}).Root
}

func TestYARNCgroupsWithDockerInside(t *testing.T) {
	needLinux(t)
	running, docker, leaked := "yarn/"+yarnContainer, "yarn/"+yarnContainer+"/"+strings.Repeat("d", 64), "yarn/container_1_0001_01_000001"
	v2 := nodetest.NewTree(t, nodetest.Files{"cgroup.controllers": "cpu"})
	v1 := nodetest.NewTree(t, nodetest.Files{"cpuacct/cpuacct.usage": "0\n", "pids/cgroup.procs": ""})
	for dir, tasks := range map[string]int{"yarn": 1, running: 1, docker: 1, leaked: 0} {
		v2.Write(dir, nodetest.Files{"cgroup.events": fmt.Sprintln("populated", tasks), "cpu.stat": "usage_usec 7000000\n"})
		v1.Write("cpuacct/"+dir, nodetest.Files{"cpuacct.usage": "7000000000\n"})
		v1.Write("pids/"+dir, nodetest.Files{"pids.current": fmt.Sprintln(tasks)})
	}
	for layout, root := range map[string]string{"v1": v1.Root, "v2": v2.Root} {
		for discover, want := range map[string]string{"all": "yarn " + yarnContainer + " " + yarnApp + " 7;", "docker": ""} {
			var got []byte
			for _, c := range snapshots(t, sample(t, "--format=json", "--yarn-conf=none", "--cgroup-root", root, "--discover", discover, "--cgroup=/none").stdout)[0].Containers {
				got = fmt.Appendf(got, "%s %s %s %v;", c.Runtime, c.ID, c.App, c.Metrics.CPUSeconds)
			}
			if string(got) != want {
				t.Errorf("%s, --discover %s: got %q, want %q", layout, discover, got, want)
			}
		}
	}
}

func TestAgentHandsOverAContainerFromItsPIDFile(t *testing.T) {
	needLinux(t)
	pid := background(t, exec.Command("sleep", "600")).Process.Pid
	nodeManager := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"nodeInfo":{"totalVCoresAllocatedContainers":24},
			"containers":{"container":[{"id":%q,"user":"ana","totalVCoresNeeded":3,"totalMemoryNeededMB":512}]}}`, yarnContainer)
	}))
	t.Cleanup(nodeManager.Close)
	t.Setenv("HADOOP_CONF_DIR", yarnConf(t, "local-dirs=${data}", "resource.percentage-physical-cpu-limit=50", "webapp.address="+nodeManager.Listener.Addr().String()))
	file := filepath.Join(t.TempDir(), "run", "handover")
	agent := startServer(t, "agent", "--interval=50ms", "--discover=yarn", "--yarn-define=data="+yarnLocalDir(t, pid), "--yarn-handover", file)

	eventually(t, "the container has its allocation", func() bool {
		_, body := agent.get(t, "/api/v1/snapshot")
		s := snapshots(t, body)[0]
		got := fmt.Append(nil, s.Node.Metrics.YARNCPULimitPercent, s.Node.Metrics.VCores)
		for _, c := range s.Containers {
			got = fmt.Appendf(got, " %s %v %v", c.User, c.Metrics.AllocatedVCores, c.Metrics.YARNOverPhysicalLimit)
		}
		return string(got) == "50 24 ana 3 0"
	})
	eventually(t, "it is handed over", func() bool {
		text, _ := os.ReadFile(file)
		return strings.Contains(string(text), fmt.Sprintf("\n%d %s procfs ", pid, yarnContainer))
	})
	if got := jiffymon(t, "agent", "--listen=127.0.0.1:0", "--yarn-conf=none", "--yarn-handover", file); got.status != exitUsage || !strings.Contains(got.stderr, "another agent writes it") {
		t.Errorf("a second agent: got %+v", got)
	}
	agent.stop(t)
	if _, err := os.Stat(file); err == nil {
		t.Error("the file outlasts the agent")
	}
}

func TestWrongYARNSettings(t *testing.T) {
	needLinux(t)
	other := writeFile(t, "other", "text")
	for args, want := range map[string]string{
		"--yarn-conf=" + yarnConf(t, "resource.cpu-vcores=many"): `yarn-site.xml:2: yarn.nodemanager.resource.cpu-vcores: invalid value "many"`,
		"--yarn-conf=" + t.TempDir():                             "want a directory with yarn-site.xml",
		"--yarn-define=user.name":                                "want NAME=VALUE",
		"--yarn-principal=a":                                     "it needs --yarn-keytab",
		"--yarn-url=http://nm.invalid?user.name=a":               "want no query",
		"--yarn-rm-url=http://rm.invalid?user.name=a&key=b":      "want no query but user.name",
		"--yarn-url=http://nm.invalid --yarn-keytab=" + other:    "is not a keytab",
		"--yarn-handover=" + other:                               "--yarn-handover: invalid value",
		"--yarn-handover=" + other + " --discover=none":          "it needs yarn in --discover",
		"--yarn-handover=" + other + " --interval=11s":           "--interval of 10s or less",
	} {
		got := jiffymon(t, append([]string{"agent", "--listen=127.0.0.1:0", "--log-level=error", "--yarn-conf=none"}, strings.Fields(args)...)...)
		if got.status != exitUsage || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: got %+v, want %s", args, got, want)
		}
	}
}

func TestAPIDFileAndARealCgroupAreOneContainer(t *testing.T) {
	nodetest.EachLayout(t, func(t *testing.T, cgroups *nodetest.Cgroups) {
		own := "/hadoop-yarn/" + yarnContainer
		docker := own + "/" + strings.Repeat("d", 64)
		cgroups.Create(docker)
		cgroups.Create("/hadoop-yarn/container_1_0001_01_000001") // leaked
		pid := background(t, exec.Command("sleep", "600")).Process.Pid
		cgroups.Join(docker, pid)

		got := sample(t, "--format=json", "--yarn-conf=none", "--cgroup-root", cgroups.Root, "--yarn-local-dir", yarnLocalDir(t, pid))
		all := snapshots(t, got.stdout)[0].Containers
		if len(all) != 1 || all[0].ID != yarnContainer || all[0].PID != pid || all[0].Cgroup != own ||
			all[0].Source.CPU != metric.FromCgroup || !all[0].Metrics.MemoryVirtualBytes.Available() {
			t.Errorf("got %s", got.stdout)
		}
	})
}
