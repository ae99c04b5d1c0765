package kube

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"jiffymon/e2e/internal/rig"
)

// installChart has Helm take over the plain manifest's objects, with eBPF and the hub on.
func installChart(t *testing.T, chart string) {
	t.Helper()
	// Hold back the agent's new pod until it can be told where the hub is.
	kubectl(t, `patch -n jiffymon daemonset/jiffymon -p {"spec":{"updateStrategy":{"type":"OnDelete"}}}`)
	run(t, "helm", "install", "jiffymon", chart, "-n", "jiffymon", "--take-ownership", "--force-conflicts",
		"--set", "agent.ebpf=true,hub.enabled=true,hub.feeds=true,hub.replicas=1,scheduler.enabled=true,apiServer.podLabels={team},agent.updateStrategy.type=OnDelete")
	await(t, "rollout status -n jiffymon statefulset/jiffymon-hub")

	// The guest has no cluster DNS. An alias stands in for the name that it
	// would give the pod, if the pod's subdomain is a headless Service.
	pod := strings.Fields(kubectl(t, `get -n jiffymon pod/jiffymon-hub-0 -o jsonpath={['status.podIP','spec.hostname','spec.subdomain']}`))
	if len(pod) != 3 || kubectl(t, "get -n jiffymon -o jsonpath={.spec.clusterIP} service/"+pod[2]) != "None" {
		t.Fatalf("the hub's pod would have no name in DNS: %q", pod)
	}
	kubectl(t, fmt.Sprintf(`patch -n jiffymon daemonset/jiffymon -p {"spec":{"updateStrategy":{"type":"RollingUpdate"},`+
		`"template":{"spec":{"hostAliases":[{"ip":%q,"hostnames":["%s.%s.jiffymon.svc"]}]}}}}`, pod[0], pod[1], pod[2]))
	await(t, "rollout status -n jiffymon daemonset/jiffymon")
}

func testHubHearsTheAgent(t *testing.T) {
	feeds := forward(t, "service/jiffymon-hub", 14714)
	waitFor(t, "the node in the hub's feed", func() error {
		_, err := rig.Get(feeds + "/watcher?host=" + node)
		return err
	})
}

func testSchedulerConfiguration(t *testing.T) {
	config := kubectl(t, `get -n jiffymon configmap/jiffymon-scheduler -o jsonpath={.data.config\.yaml}`)
	config += "\nclientConnection: {kubeconfig: " + os.Getenv("KUBECONFIG") + "}\n"
	understood := filepath.Join(t.TempDir(), "understood.yaml")
	run(t, "kube-scheduler", "--config", rig.WriteFile(t, "config.yaml", config), "--secure-port", "0", "--write-config-to", understood)
	if out, err := os.ReadFile(understood); err != nil || !strings.Contains(string(out), "jiffymon-hub.jiffymon.svc:14714/extender") {
		t.Errorf("kube-scheduler understood: %s, %v", out, err)
	}
}

// testReinstallAndUpgrade follows docs/kubernetes.md from an empty cluster.
func testReinstallAndUpgrade(t *testing.T, chart string, records int) {
	run(t, "helm", "uninstall", "jiffymon", "-n", "jiffymon")
	await(t, "delete namespace jiffymon")
	kubectl(t, "create namespace jiffymon")
	kubectl(t, "label namespace jiffymon pod-security.kubernetes.io/enforce=privileged")

	var tokens []string
	for _, command := range [][2]string{{"install", "1s"}, {"upgrade", "2s"}} {
		run(t, "helm", command[0], "jiffymon", chart, "-n", "jiffymon",
			"--set", "hub.enabled=true,hub.replicas=1,agent.extraArgs={--interval="+command[1]+"}")
		await(t, "rollout status -n jiffymon daemonset/jiffymon")
		tokens = append(tokens, kubectl(t, "get secret -n jiffymon jiffymon-hub jiffymon-api -o jsonpath={.items[*].data.token}"))
	}
	if len(strings.Fields(tokens[0])) != 2 || tokens[0] != tokens[1] {
		t.Error("the upgrade did not keep the two tokens")
	}
	if now := finished(t, forward(t, "daemonset/jiffymon", 14712)); len(now) < records {
		t.Errorf("the ledger had %d records, and has %d", records, len(now))
	}
}
