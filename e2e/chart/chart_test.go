// Package chart checks the Helm chart and the plain manifest, with no cluster.
// deploy/kubernetes/check.sh runs it.
package chart

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"jiffymon/e2e/internal/rig"
)

const (
	deploy = "../../deploy/kubernetes"
	chart  = deploy + "/chart"

	everything = "hub.enabled=true,hub.feeds=true,scheduler.enabled=true,podMonitor.enabled=true,podMonitor.cadvisor.enabled=true,apiServer.podLabels={team}"
	least      = "apiServer.enabled=false,ledger.enabled=false,apiToken.enabled=false"
)

// A tree is a YAML document or a part of one.
type tree struct{ value any }

// at follows a path of keys, separated by dots.
func (t tree) at(path string) tree {
	for key := range strings.SplitSeq(path, ".") {
		m, _ := t.value.(map[string]any)
		t.value = m[key]
	}
	return t
}

func (t tree) items() (items []tree) {
	list, _ := t.value.([]any)
	for _, item := range list {
		items = append(items, tree{item})
	}
	return items
}

// String returns the tree as YAML on one line, with sorted keys.
func (t tree) String() string {
	var node yaml.Node
	if err := node.Encode(t.value); err != nil {
		return err.Error()
	}
	if node.Kind == yaml.ScalarNode {
		return node.Value
	}
	node.Style = yaml.FlowStyle
	out, _ := yaml.Marshal(&node) // it has just been encoded
	return strings.TrimSpace(string(out))
}

// expect checks the values at paths.
func expect(t *testing.T, what string, in tree, want map[string]string) {
	t.Helper()
	for path, value := range want {
		if got := in.at(path).String(); got != value {
			t.Errorf("%s: %s is %s, want %s", what, path, got, value)
		}
	}
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// render returns the chart's objects by kind/name.
func render(t *testing.T, values string, args ...string) map[string]tree {
	t.Helper()
	args = append([]string{"template", "jiffymon", chart, "--namespace", "ns", "--set", values}, args...)
	objects := map[string]tree{}
	for decoder := yaml.NewDecoder(strings.NewReader(output(t, exec.Command("helm", args...)))); ; {
		var object tree
		if err := decoder.Decode(&object.value); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatal(err)
		}
		objects[object.at("kind").String()+"/"+object.at("metadata.name").String()] = object
	}
}

func agentPod(objects map[string]tree) tree {
	return objects["DaemonSet/jiffymon"].at("spec.template.spec")
}

func hubPod(objects map[string]tree) tree {
	return objects["StatefulSet/jiffymon-hub"].at("spec.template.spec")
}

func onlyContainer(t *testing.T, list tree) tree {
	t.Helper()
	if len(list.items()) != 1 {
		t.Fatalf("want one container, got %s", list)
	}
	return list.items()[0]
}

func TestLint(t *testing.T) {
	for _, values := range []string{"", everything, least} {
		output(t, exec.Command("helm", "lint", "--strict", chart, "--set", values))
	}
}

func TestPlainManifestIsCurrent(t *testing.T) {
	manifest, err := os.ReadFile(deploy + "/jiffymon.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if string(manifest) != output(t, exec.Command(deploy+"/render.sh")) {
		t.Error("run: deploy/kubernetes/render.sh >deploy/kubernetes/jiffymon.yaml")
	}
}

func TestPodsAreUnprivileged(t *testing.T) {
	const confined = "{allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, privileged: false, readOnlyRootFilesystem: true}"
	all := render(t, everything)
	for name, pod := range map[string]tree{"agent": agentPod(render(t, "")), "agent with a hub": agentPod(all), "hub": hubPod(all)} {
		expect(t, name, pod, map[string]string{
			"securityContext.runAsNonRoot": "true", "securityContext.runAsUser": "65532",
			"securityContext.seccompProfile.type": "RuntimeDefault", "hostNetwork": "null", "hostIPC": "null",
		})
		expect(t, name, onlyContainer(t, pod.at("containers")), map[string]string{
			"securityContext": confined, "resources.requests.memory": "64Mi",
			"livenessProbe.httpGet.path": "/healthz", "readinessProbe.httpGet.path": "/readyz",
		})
	}
	expect(t, "hub", hubPod(all), map[string]string{"hostPID": "null", "automountServiceAccountToken": "false"})
	expect(t, "the ownership step", onlyContainer(t, agentPod(all).at("initContainers")), map[string]string{
		"securityContext.capabilities": "{add: [CHOWN], drop: [ALL]}", "securityContext.privileged": "false",
		"securityContext.allowPrivilegeEscalation": "false", "securityContext.readOnlyRootFilesystem": "true",
		"volumeMounts": "[{mountPath: /var/lib/jiffymon, name: ledger}]",
	})
}

func TestEBPFNeedsThreeCapabilitiesAndNothingElse(t *testing.T) {
	plain, pod := agentPod(render(t, "")), agentPod(render(t, "agent.ebpf=true"))
	agent := onlyContainer(t, pod.at("containers"))
	expect(t, "the pod", pod, map[string]string{"securityContext": plain.at("securityContext").String(), "volumes": plain.at("volumes").String()})
	expect(t, "the agent", agent, map[string]string{
		"securityContext": "{allowPrivilegeEscalation: false, capabilities: {add: [BPF, PERFMON, SETUID], drop: [ALL]}, privileged: false, " +
			"readOnlyRootFilesystem: true, runAsNonRoot: false, runAsUser: 0}",
	})
	if want := `{name: JIFFYMON_RUN_AS_UID, value: "65532"}`; !strings.Contains(agent.String(), want) {
		t.Errorf("want %s in %s", want, agent.at("env"))
	}
}

func TestAgentSeesItsNodeAndWritesOnlyTheLedger(t *testing.T) {
	pod := agentPod(render(t, everything))
	agent := onlyContainer(t, pod.at("containers"))
	expect(t, "agent", pod, map[string]string{"hostPID": "true", "tolerations": "[{operator: Exists}]"})
	expect(t, "agent", agent, map[string]string{"ports": "[{containerPort: 14712, name: http}]"})

	var hostPaths, writable []string
	for _, volume := range pod.at("volumes").items() {
		if path := volume.at("hostPath.path"); path.value != nil {
			hostPaths = append(hostPaths, path.String())
		}
	}
	if want := []string{"/sys/fs/cgroup", "/var/log/containers", "/var/lib/jiffymon-kubernetes"}; !slices.Equal(hostPaths, want) {
		t.Errorf("the pod mounts %q of the host, want %q", hostPaths, want)
	}
	for _, mount := range agent.at("volumeMounts").items() {
		if mount.at("readOnly").String() != "true" {
			writable = append(writable, mount.at("name").String()+" at "+mount.at("mountPath").String())
		}
	}
	if want := []string{"ledger at /var/lib/jiffymon"}; !slices.Equal(writable, want) {
		t.Errorf("the agent can write %q, want %q", writable, want)
	}
	for _, want := range []string{
		"{name: JIFFYMON_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}",
		"{name: JIFFYMON_STATE_DIR, value: /var/lib/jiffymon}",
		"--listen=:14712",
	} {
		if !strings.Contains(agent.String(), want) {
			t.Errorf("the agent lacks %s", want)
		}
	}
}

func TestCgroupMountIsReadOnlyThroughoutWhereTheClusterCan(t *testing.T) {
	for version, want := range map[string]string{"1.30.9": "null", "1.31.0-eks-1": "IfPossible"} {
		agent := onlyContainer(t, agentPod(render(t, "", "--kube-version", version)).at("containers"))
		expect(t, version, agent.at("volumeMounts").items()[0], map[string]string{"name": "cgroup", "recursiveReadOnly": want})
	}
}

func TestGPUsComeFromTheRuntimeAndCostNoPrivilege(t *testing.T) {
	plain, pod := agentPod(render(t, "")), agentPod(render(t, "gpu.nvidia.enabled=true"))
	before, agent := onlyContainer(t, plain.at("containers")), onlyContainer(t, pod.at("containers"))
	expect(t, "by default", plain, map[string]string{"runtimeClassName": "null"})
	expect(t, "the pod", pod, map[string]string{"runtimeClassName": "nvidia", "volumes": plain.at("volumes").String()})
	expect(t, "the agent", agent, map[string]string{"securityContext": before.at("securityContext").String(), "resources": before.at("resources").String()})
	if want := "{name: NVIDIA_DRIVER_CAPABILITIES, value: utility}"; !strings.Contains(agent.String(), want) || strings.Contains(before.String(), "NVIDIA") {
		t.Errorf("want %s in %s, and only with gpu.nvidia.enabled", want, agent.at("env"))
	}
}

func TestRBACIsLeast(t *testing.T) {
	var rules []string
	for _, object := range render(t, everything) {
		for _, rule := range object.at("rules").items() {
			rules = append(rules, rule.String())
		}
	}
	if want := []string{`{apiGroups: [""], resources: [pods], verbs: [list, watch]}`}; !slices.Equal(rules, want) {
		t.Errorf("the rules are %q, want %q", rules, want)
	}

	objects := render(t, least)
	expect(t, least, agentPod(objects), map[string]string{"automountServiceAccountToken": "false", "initContainers": "null"})
	if len(objects) != 2 {
		t.Errorf("with %s, want only a DaemonSet and its account, got %v", least, objects)
	}
}

func TestAgentsReportToEveryHubWithItsToken(t *testing.T) {
	objects := render(t, everything+",hub.replicas=3,hub.existingSecret=mine")
	args := onlyContainer(t, agentPod(objects).at("containers")).at("args").String()
	for _, replica := range []string{"0", "1", "2"} {
		if url := "http://jiffymon-hub-" + replica + ".jiffymon-hub-pods.ns.svc:14713"; !strings.Contains(args, url) {
			t.Errorf("%s is not in %s", url, args)
		}
	}
	for _, user := range []tree{agentPod(objects).at("volumes"), hubPod(objects).at("volumes"), objects["PodMonitor/jiffymon-hub"]} {
		if !strings.Contains(user.String(), "ame: mine") {
			t.Errorf("the given Secret is not in %s", user)
		}
	}
	if _, ok := objects["Secret/jiffymon-hub"]; ok {
		t.Error("the chart makes a Secret although one is given")
	}
}

func TestRecordsNeedATokenThatNobodyElseKnows(t *testing.T) {
	objects := render(t, everything)
	token := objects["Secret/jiffymon-api"].at("data.token").String()
	if len(token) < 40 || token == objects["Secret/jiffymon-hub"].at("data.token").String() || token == render(t, "")["Secret/jiffymon-api"].at("data.token").String() {
		t.Errorf("the token %q is short, or the hub's, or that of every installation", token)
	}
	for values, secret := range map[string]string{"": "jiffymon-api", "apiToken.existingSecret=mine": "mine"} {
		objects := render(t, values)
		for _, want := range []string{"--api-token-file=/etc/jiffymon/api/token", "{mountPath: /etc/jiffymon/api, name: api-token", "secretName: " + secret} {
			if !strings.Contains(agentPod(objects).String(), want) {
				t.Errorf("with %q the agent lacks %s", values, want)
			}
		}
		if _, made := objects["Secret/jiffymon-api"]; made != (values == "") {
			t.Errorf("with %q, whether the chart makes a Secret is %t", values, made)
		}
	}
	manifest, err := os.ReadFile(deploy + "/jiffymon.yaml")
	if found := regexp.MustCompile(`kind: Secret|allow-unauthenticated`).Find(manifest); err != nil || found != nil {
		t.Errorf("the plain manifest has %q: %v", found, err)
	}
}

// `helm upgrade --reuse-values` brings none of the values that a chart has gained.
func TestTheValuesOfAnEarlierReleaseRender(t *testing.T) {
	render(t, "podMonitor.enabled=true,apiToken=null,podMonitor.cadvisor=null,podMonitor.relabelings=null")
}

func TestHubOpensNoPortWithoutATokenUnlessAsked(t *testing.T) {
	expect(t, "hub", onlyContainer(t, hubPod(render(t, "hub.enabled=true")).at("containers")), map[string]string{
		"args": "[hub, '--listen=:14713', --token-file=/etc/jiffymon/hub/token, --usage-dir=/var/lib/jiffymon-hub]",
	})
}

func TestEverySettingExistsInTheBinary(t *testing.T) {
	objects := render(t, everything)
	for _, pod := range []tree{agentPod(objects), hubPod(objects)} {
		container := onlyContainer(t, pod.at("containers"))
		args := container.at("args").items()
		var flags []string
		for _, arg := range args[1:] {
			flag, _, _ := strings.Cut(arg.String(), "=")
			flags = append(flags, flag)
		}
		for _, variable := range container.at("env").items() {
			name := strings.TrimPrefix(variable.at("name").String(), "JIFFYMON_")
			flags = append(flags, "--"+strings.ToLower(strings.ReplaceAll(name, "_", "-")))
		}
		// Variables also serve the commands of `kubectl exec`.
		help := output(t, rig.Command(t, args[0].String(), "--help"))
		anyHelp := help + output(t, rig.Command(t, "report", "--help"))
		for i, flag := range flags {
			if i >= len(args)-1 {
				help = anyHelp
			}
			if !regexp.MustCompile(`(?m)^ +(-\w, )?` + regexp.QuoteMeta(flag) + ` `).MatchString(help) {
				t.Errorf("jiffymon %s has no flag %s", args[0], flag)
			}
		}
	}
}

func TestWrongValuesAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"hub.enable=true":                  "enable",
		"hub.replicas=0":                   "replicas",
		"ledger.hostPath=relative":         "hostPath",
		"image.digest=abc":                 "digest",
		"podMonitor.cadvisor.enabled=true": "needs podMonitor.enabled",
		"scheduler.enabled=true":           "needs hub.enabled",
	} {
		out, err := exec.Command("helm", "template", chart, "--set", values).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("--set %s: error %v, want one about %s:\n%.300s", values, err, want, out)
		}
	}
}
