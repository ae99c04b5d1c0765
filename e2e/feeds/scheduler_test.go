package feeds

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"jiffymon/e2e/internal/kube"
	"jiffymon/e2e/internal/rig"
)

// documentedExtender returns the configuration that docs/kubernetes.md gives,
// for a hub whose feeds are at addr.
func documentedExtender(t *testing.T, addr string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(rig.Root(t), "docs", "kubernetes.md"))
	if err != nil {
		t.Fatal(err)
	}
	block := regexp.MustCompile("(?m)^extenders:\n[^`]+").Find(page)
	if block == nil {
		t.Fatal("docs/kubernetes.md configures no extender")
	}
	return strings.ReplaceAll(string(block), "127.0.0.1:14714", addr)
}

// A scheduler is one kube-scheduler of a cluster.
type scheduler struct {
	cluster *kube.Cluster
	name    string
}

func addNode(t *testing.T, cluster *kube.Cluster, name, pool string, cpus int) {
	t.Helper()
	cluster.Create(t, "/api/v1/nodes", fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"pool":%q}},
		"status":{"capacity":{"cpu":"%d","memory":"%dGi","pods":"110"}}}`, name, pool, cpus, 4*cpus))
}

func (s scheduler) addPod(t *testing.T, name, pool string) {
	t.Helper()
	s.cluster.Create(t, "/api/v1/namespaces/default/pods", fmt.Sprintf(`{"metadata":{"name":"%s-%s"},"spec":{"schedulerName":%[1]q,
		"nodeSelector":{"pool":%[3]q},"containers":[{"name":"c","image":"none","resources":{"requests":{"cpu":"500m","memory":"1Gi"}}}]}}`, s.name, name, pool))
}

// verdict waits for a pod's node, or for the reason that it gets none.
func (s scheduler) verdict(t *testing.T, name string) (verdict string) {
	t.Helper()
	rig.WaitFor(t, "the verdict of "+s.name+" on "+name, func() error {
		var pod struct {
			Spec   struct{ NodeName string }
			Status struct{ Conditions []struct{ Message string } }
		}
		if err := s.cluster.Do(http.MethodGet, "/api/v1/namespaces/default/pods/"+s.name+"-"+name, "", &pod); err != nil {
			return err
		}
		if verdict = pod.Spec.NodeName; verdict == "" && len(pod.Status.Conditions) > 0 {
			verdict = pod.Status.Conditions[0].Message
		}
		if verdict == "" {
			return errors.New("there is none")
		}
		return nil
	})
	return verdict
}

func TestKubeSchedulerPlacesByMeasuredLoad(t *testing.T) {
	t.Parallel()
	cluster, feeds := kube.Start(t, kube.Options{}), rig.FreeAddr(t)
	hub := rig.Serve(t, rig.Command(t, "hub", "--feeds-listen", feeds, "--stale-after=2m"))
	byName, byObject := scheduler{cluster, "names"}, scheduler{cluster, "objects"}

	// By requests, the larger node of each pool is the better one.
	nodes := []struct {
		name, pool  string
		cpus        int
		cpu, memory float64
	}{
		{"calm", "mixed", 4, 0, 10}, {"busy", "mixed", 64, 75, 10},
		{"small", "equal", 16, 0, 10}, {"large", "equal", 64, 0, 10},
		{"full", "full", 4, 0, 97},
	}
	for _, n := range nodes {
		addNode(t, cluster, n.name, n.pool, n.cpus)
		startNode(t, n.name, n.cpu, n.memory, "--heartbeat-url", hub.URL)
	}
	addNode(t, cluster, "silent", "silent", 4)
	for _, n := range nodes {
		waitForLoad(t, hub, n.name, 0.9*max(n.cpu, n.memory))
	}
	config := documentedExtender(t, feeds)
	cluster.StartScheduler(t, config+"profiles: [{schedulerName: names}]")
	cluster.StartScheduler(t, strings.Replace(config, "nodeCacheCapable: true", "nodeCacheCapable: false", 1)+"profiles: [{schedulerName: objects}]")
	want := func(s scheduler, pod, pool, want string) {
		t.Helper()
		s.addPod(t, pod, pool)
		if got := s.verdict(t, pod); !strings.Contains(got, want) {
			t.Errorf("the verdict of %s on %s is %q, want %q", s.name, pod, got, want)
		}
	}
	for _, s := range []scheduler{byName, byObject} {
		want(s, "by-load", "mixed", "calm")
		want(s, "filtered", "full", "1 node(s) used over 95% of their memory")
		want(s, "unknown-node", "silent", "silent")
	}

	const burst = 8
	placed := map[string]int{}
	for i := range burst {
		byName.addPod(t, fmt.Sprint("burst-", i), "equal")
	}
	for i := range burst {
		placed[byName.verdict(t, fmt.Sprint("burst-", i))]++
	}
	if placed["small"] < burst/2-1 || placed["large"] < burst/2-1 {
		t.Errorf("a burst of pods went to %v", placed)
	}

	// That the pod now goes the other way shows that it was the hub that decided.
	hub.Kill()
	for _, s := range []scheduler{byName, byObject} {
		want(s, "no-hub", "mixed", "busy")
	}
}

func TestLoadWatchersClientReadsTheHub(t *testing.T) {
	t.Parallel()
	hub := rig.Serve(t, rig.Command(t, "hub", "--stale-after=2m"))
	startNode(t, "calm", 0, 25, "--heartbeat-url", hub.URL)
	startNode(t, "busy", 60, 100.0/3, "--heartbeat-url", hub.URL)
	want := map[string]float64{"calm CPU AVG": 0, "calm CPU STD": 0, "calm Memory AVG": 25, "busy CPU AVG": 60, "busy Memory AVG": 100.0 / 3, "busy Memory STD": 0}

	rig.WaitFor(t, "the client to read both nodes", func() error {
		out, err := exec.Command("watcherclient", hub.URL).CombinedOutput() // run.sh builds it
		if err != nil {
			t.Fatalf("watcherclient: %v\n%s", err, out)
		}
		var read struct {
			Window struct{ Start, End int64 }
			Data   struct {
				NodeMetricsMap map[string]struct {
					Metrics []struct {
						Type, Operator string
						Value          float64
					}
				}
			}
		}
		if err := json.Unmarshal(out, &read); err != nil || read.Window.End-read.Window.Start != 15*60 {
			t.Fatalf("the client read %s: %v", out, err)
		}
		got := map[string]float64{}
		for name, node := range read.Data.NodeMetricsMap {
			for _, m := range node.Metrics {
				got[name+" "+m.Type+" "+m.Operator] = m.Value
			}
		}
		for key, value := range want {
			tolerance := map[bool]float64{true: 3, false: 1e-4}[key == "busy CPU AVG"] // its counter advances in steps
			if f, ok := got[key]; !ok || math.Abs(f-value) > tolerance {
				return fmt.Errorf("%s should be %v in %v", key, value, got)
			}
		}
		return nil
	})
}
