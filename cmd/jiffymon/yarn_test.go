package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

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

// yarnLaunch is what the default executor and the NodeManager do with a
// container's directory, $1. The container exits with $2.
const yarnLaunch = `file=$1/${1##*/}.pid
mkdir -p "$1"
sh -c 'echo $$ >"$0.tmp"; mv "$0.tmp" "$0"; sleep 0.2; exit $1' "$file" "$2"
echo $? >"$file.exitcode.tmp"; mv "$file.exitcode.tmp" "$file.exitcode"`

func TestShortYARNContainersGetRecordsWithLateAnswers(t *testing.T) {
	needLinux(t)
	managers := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "_0001") {
			time.Sleep(500 * time.Millisecond) // longer than a container lives
		}
		fmt.Fprintf(w, `{"nodeInfo":{},"queue":"etl","container":{"id":%q,"user":"ana","totalVCoresNeeded":3}}`, filepath.Base(r.URL.Path))
	}))
	t.Cleanup(managers.Close)
	local := nodetest.NewTree(t, nodetest.Files{"nmPrivate/x": ""})
	agent := startServer(t, "agent", "--interval=50ms", "--discover=yarn", "--yarn-conf=none", "--yarn-local-dir", local.Root,
		"--yarn-url", managers.URL, "--yarn-rm-url", managers.URL)
	eventually(t, "it samples", func() bool { status, _ := agent.get(t, "/readyz"); return status == http.StatusOK })

	// The second container is launched three times.
	var want []string
	for code, id := range []string{yarnContainer + "1", yarnContainer, yarnContainer, yarnContainer} {
		dir := filepath.Join(local.Root, "nmPrivate", yarnApp, id)
		if out, err := exec.Command("sh", "-c", yarnLaunch, "sh", dir, fmt.Sprint(code)).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		want = append(want, fmt.Sprint(code, " ", id, " ana etl 3"))
	}
	var got []string
	eventually(t, "each launch has a record", func() bool {
		var reply struct{ Finished []metric.Record }
		_, body := agent.get(t, "/api/v1/finished")
		if err := json.Unmarshal([]byte(body), &reply); err != nil {
			t.Fatal(err)
		}
		got = nil
		for _, r := range reply.Finished {
			got = append(got, fmt.Sprint(r.Metrics.ExitCode, " ", r.ID, " ", r.User, " ", r.Queue, " ", r.Metrics.AllocatedVCores))
		}
		return len(got) >= len(want)
	})
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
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
		own := "/in-no-setting.slice/hadoop-yarn/" + yarnContainer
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

func TestYARNsHierarchyBelowAMountPath(t *testing.T) {
	needLinux(t)
	const own = "/yarn.slice/hadoop-yarn/" + yarnContainer
	root := nodetest.NewTree(t, nodetest.Files{"cgroup.controllers": "cpu memory"})
	root.Write("yarn.slice/hadoop-yarn", nodetest.Files{"cgroup.events": "populated 1\n", "cpu.stat": "usage_usec 7\n", "cpu.max": "50000 100000\n"})
	root.Write(own, nodetest.Files{
		"cgroup.events": "populated 1\n", "cpu.stat": "usage_usec 7\n",
		"memory.current": "4096\n", "memory.max": "8192\n", "memory.events": "oom_kill 1\n",
	})
	conf := yarnConf(t, "linux-container-executor.cgroups.v2.enabled=true", "linux-container-executor.cgroups.mount-path=/sys/fs/cgroup/yarn.slice",
		"local-dirs="+yarnLocalDir(t, background(t, exec.Command("sleep", "600")).Process.Pid))

	s := snapshots(t, sample(t, "--format=json", "--discover=yarn", "--yarn-conf", conf, "--yarn-url=none", "--cgroup-root", root.Root).stdout)[0]
	got := fmt.Append(nil, s.Node.Metrics.YARNQuotaCores)
	for _, c := range s.Containers {
		got = fmt.Appendf(got, " %s %s %v %v", c.Cgroup, c.Source.Memory, c.Metrics.MemoryLimitBytes, c.Metrics.OOMKills)
	}
	if want := "0.5 " + own + " cgroup 8192 1"; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
