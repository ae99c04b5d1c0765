package yarn

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"jiffymon/e2e/internal/rig"
)

// The namespace is the suite's own, so Hadoop keeps its usual ports.
const (
	resourceManagerURL = "http://127.0.0.1:8088"
	resourceManager    = resourceManagerURL + "/ws/v1/cluster"
)

const (
	cpuLimit   = 50
	nodeVCores = 8
)

type properties map[string]string

func (p properties) with(more properties) properties {
	all := maps.Clone(p)
	maps.Copy(all, more)
	return all
}

func (p properties) xml() string {
	var text strings.Builder
	for name, value := range p {
		fmt.Fprintf(&text, "<property><name>%s</name><value>%s</value></property>\n", name, value)
	}
	return "<configuration>\n" + text.String() + "</configuration>\n"
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

// sharedDir returns a directory for any user: LinuxContainerExecutor runs jobs as nobody.
func sharedDir(t *testing.T) string {
	dir := t.TempDir()
	must(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755)))
	return dir
}

var scheduler = properties{
	"yarn.scheduler.capacity.root.queues":                 "default",
	"yarn.scheduler.capacity.root.default.capacity":       "100",
	"yarn.scheduler.capacity.maximum-am-resource-percent": "1",
	"yarn.scheduler.capacity.resource-calculator":         "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
}

// A cluster is a ResourceManager, to which one NodeManager at a time is added.
type cluster struct {
	site     properties
	timeline string // where Timeline Service v2 writes
	nodes    int
}

func startCluster(t *testing.T) *cluster {
	// The ResourceManager runs any command for anybody.
	if os.Getenv("JIFFYMON_ISOLATED") == "" || os.Getenv("JIFFYMON_TEST_HADOOP_CLASSPATH") == "" {
		t.Fatal("run this suite with make e2e-yarn")
	}
	c := &cluster{timeline: t.TempDir()}
	c.site = properties{
		"yarn.resourcemanager.hostname":                           "localhost",
		"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "200",
		"yarn.scheduler.minimum-allocation-mb":                    "128",

		"yarn.timeline-service.enabled":                       "true",
		"yarn.timeline-service.version":                       "2.0",
		"yarn.timeline-service.hostname":                      "localhost",
		"yarn.timeline-service.writer.class":                  "org.apache.hadoop.yarn.server.timelineservice.storage.FileSystemTimelineWriterImpl",
		"yarn.timeline-service.fs-writer.root-dir":            c.timeline,
		"yarn.timeline-service.writer.flush-interval-seconds": "1",
		"yarn.system-metrics-publisher.enabled":               "true",
	}
	rm := rig.Start(t, daemon(t, "resourcemanager.ResourceManager", t.TempDir(), map[string]properties{
		"yarn-site.xml":          c.site,
		"core-site.xml":          {},
		"capacity-scheduler.xml": scheduler,
	}))
	await(t, rm, "the ResourceManager", func() error {
		var reply struct {
			ClusterInfo struct{ HadoopVersion string }
		}
		err := call(http.MethodGet, "/info", nil, &reply)
		if err == nil {
			t.Log("Hadoop", reply.ClusterInfo.HadoopVersion)
		}
		return err
	})
	return c
}

// daemon writes a configuration directory, and returns the command that runs one
// of YARN's servers on it.
func daemon(t *testing.T, class, conf string, files map[string]properties, javaFlags ...string) *exec.Cmd {
	t.Helper()
	host, err := os.Hostname()
	must(t, err)
	texts := map[string]string{
		"hosts": "127.0.0.1 localhost " + host + "\n",
		"log4j.properties": "log4j.rootLogger=INFO,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\n" +
			"log4j.appender.out.layout=org.apache.log4j.PatternLayout\nlog4j.appender.out.layout.ConversionPattern=%d %p %c{1}: %m%n\n",
	}
	files["core-site.xml"] = files["core-site.xml"].with(properties{"hadoop.tmp.dir": t.TempDir()})
	for name, p := range files {
		texts[name] = p.xml()
	}
	for name, text := range texts {
		must(t, os.WriteFile(filepath.Join(conf, name), []byte(text), 0o600))
	}
	jar := filepath.Join(rig.Root(t), "deploy/yarn/target/jiffymon-yarn.jar")
	cmd := exec.Command("java", append(javaFlags,
		"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "--add-opens=java.base/java.lang=ALL-UNNAMED",
		"-XX:-UseContainerSupport", // Java 17 fails on the mounts that the arena covers
		"-Djava.net.preferIPv4Stack=true", "-Djdk.net.hosts.file="+filepath.Join(conf, "hosts"),
		"-Djava.io.tmpdir="+t.TempDir(), "-Dyarn.log.dir="+t.TempDir(),
		"org.apache.hadoop.yarn.server."+class)...)
	cmd.Env = append(os.Environ(), "CLASSPATH="+conf+":"+jar+":"+os.Getenv("JIFFYMON_TEST_HADOOP_CLASSPATH"))
	return cmd
}

// await is rig.WaitFor, but gives up when a server ends.
func await(t *testing.T, server *rig.Process, what string, check func() error) {
	t.Helper()
	rig.WaitFor(t, what, func() error {
		if server.Exited() {
			t.Fatalf("waiting for %s: the server ended: %v", what, server.Wait())
		}
		return check()
	})
}

// call makes a request of the ResourceManager as the user ana.
func call(method, path string, body, reply any) error {
	var data []byte
	if body != nil {
		data, _ = json.Marshal(body)
	}
	request, err := http.NewRequest(method, resourceManager+path+"?user.name=ana", bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode/100 != 2:
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	case reply == nil:
		return nil
	}
	return json.NewDecoder(response.Body).Decode(reply)
}

// A node is a NodeManager.
type node struct {
	*rig.Process
	id, conf, disks, handover string
}

// nodeOptions add to the files and the command line that every node has.
type nodeOptions struct {
	core, site, ssl properties
	javaFlags       []string
	confine         func(*exec.Cmd) // may be nil
}

func (c *cluster) startNode(t *testing.T, o nodeOptions) *node {
	t.Helper()
	c.nodes++
	n := &node{
		id: fmt.Sprint("localhost:", 8050+c.nodes), conf: t.TempDir(), disks: sharedDir(t),
		handover: filepath.Join(t.TempDir(), "run", "yarn-handover"),
	}
	cmd := daemon(t, "nodemanager.NodeManager", n.conf, map[string]properties{
		"ssl-server.xml": o.ssl,
		"core-site.xml": properties{
			"hadoop.http.filter.initializers":                     "org.apache.hadoop.security.AuthenticationFilterInitializer",
			"hadoop.http.authentication.simple.anonymous.allowed": "false",
			"hadoop.http.authentication.signature.secret.file":    rig.WriteFile(t, "secret", "for this test only"),
		}.with(o.core),
		"yarn-site.xml": c.site.with(properties{
			"disks":                       n.disks,
			"yarn.nodemanager.local-dirs": "${disks}/a, file://${disks}/b",
			"yarn.nodemanager.hostname":   "localhost",
			"yarn.nodemanager.address":    n.id,

			"yarn.nodemanager.resource.percentage-physical-cpu-limit": fmt.Sprint(cpuLimit),
			"yarn.nodemanager.resource.cpu-vcores":                    fmt.Sprint(nodeVCores),
			"yarn.nodemanager.resource.memory-mb":                     "4096",
			"yarn.nodemanager.container-monitor.interval-ms":          "1000",
			"yarn.nodemanager.resource.memory.enforced":               "false", // or the NodeManager leaves the check to cgroups
			"yarn.nodemanager.vmem-pmem-ratio":                        "10",
			"yarn.nodemanager.disk-health-checker.enable":             "false",

			"yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",

			"yarn.nodemanager.aux-services":                          "timeline_collector",
			"yarn.nodemanager.aux-services.timeline_collector.class": "org.apache.hadoop.yarn.server.timelineservice.collector.PerNodeTimelineCollectorsAuxService",

			"jiffymon.handover.file": n.handover,
		}).with(o.site),
	}, o.javaFlags...)
	if o.confine != nil {
		o.confine(cmd)
	}
	n.Process = rig.Start(t, cmd)
	await(t, n.Process, "the NodeManager", func() error {
		_, err := n.use()
		return err
	})
	// It has to sign off, but then lingers for its timeline collectors.
	t.Cleanup(func() {
		n.Signal(syscall.SIGTERM)
		rig.WaitFor(t, "the NodeManager to sign off", func() error {
			if _, err := n.use(); err == nil && !n.Exited() {
				return errors.New("it is running")
			}
			return nil
		})
		n.Kill()
	})
	return n
}

// use is what the ResourceManager has from a node's last heartbeat.
type use struct {
	VCores      float64 `json:"containersCPUUsage"`
	PhysicalMiB float64 `json:"aggregatedContainersPhysicalMemoryMB"`
	VirtualMiB  float64 `json:"aggregatedContainersVirtualMemoryMB"`
}

// use fails unless the node runs and no figure is negative.
func (n *node) use() (use, error) {
	var reply struct {
		Node struct {
			State               string
			ResourceUtilization use
		}
	}
	err := call(http.MethodGet, "/nodes/"+n.id, nil, &reply)
	u := reply.Node.ResourceUtilization
	if err == nil && (reply.Node.State != "RUNNING" || min(u.VCores, u.PhysicalMiB, u.VirtualMiB) < 0) {
		err = fmt.Errorf("the ResourceManager has %+v", reply.Node)
	}
	return u, err
}
