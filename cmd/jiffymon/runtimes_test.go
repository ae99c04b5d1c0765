package main

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"jiffymon/internal/nodetest"
)

// mixedNode returns a cgroup root with a container of a pod, a Docker
// container, two services and a busy cgroup that nothing knows.
func mixedNode(t *testing.T) (root, podContainer string) {
	needLinux(t)
	podContainer = strings.Repeat("a", 64)
	tree := nodetest.NewTree(t, nodetest.Files{"cgroup.controllers": "cpu"})
	for _, dir := range []string{
		"kubepods/pod1234/" + podContainer, "docker/" + strings.Repeat("d", 64), "system.slice/cron.service", "system.slice/web.service", "stranger",
	} {
		tree.Write(dir, nodetest.Files{"cgroup.events": "populated 1\n", "cpu.stat": "usage_usec 1000000\n"})
	}
	return tree.Root, podContainer
}

func TestSampleFindsContainersByItself(t *testing.T) {
	root, id := mixedNode(t)
	logs := filepath.Dir(writeFile(t, "web-0_prod_nginx-"+id+".log", ""))
	for args, want := range map[string]string{
		"":                                       "cgroup:stranger kubernetes:nginx systemd:cron.service docker: systemd:web.service unmatched=1",
		"--discover=docker,kubernetes":           "kubernetes:nginx docker: unmatched=1",
		"--exclude=queue=prod --exclude=cron*":   "cgroup:stranger docker: systemd:web.service unmatched=1",
		"--discover=cgroup":                      "cgroup:stranger unmatched=1",
		"--discover=none --cgroup=/stranger":     "cgroup:stranger unmatched=unsupported",
		"--include=app=web-* --cgroup=/stranger": "cgroup:stranger kubernetes:nginx unmatched=0",
	} {
		got := sample(t, append(strings.Fields(args), "--format=json", "--cgroup-root", root, "--kubernetes-log-dir", logs)...)
		s, found := snapshots(t, got.stdout)[0], ""
		for _, c := range s.Containers {
			found += fmt.Sprintf("%s:%s ", c.Runtime, c.Name)
		}
		if found += fmt.Sprint("unmatched=", s.Node.Metrics.UnmatchedCgroups); found != want {
			t.Errorf("%s: got %s, want %s", args, found, want)
		}
	}
}

func TestAgentAsksTheClusterAndOutlastsAHungSocket(t *testing.T) {
	root, id := mixedNode(t)
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer hunter2" || r.FormValue("watch") != "" {
			<-r.Context().Done()
			return
		}
		fmt.Fprintf(w, `{"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"web-0","labels":{"team":"blue","other":"hidden"}},
			"spec":{"containers":[{"name":"c"}]},"status":{"containerStatuses":[{"name":"c","containerID":"containerd://%s"}]}}]}`, id)
	}))
	t.Cleanup(api.Close)
	host, port, _ := net.SplitHostPort(api.Listener.Addr().String())
	t.Setenv("KUBERNETES_SERVICE_HOST", host)
	t.Setenv("KUBERNETES_SERVICE_PORT", port)
	t.Chdir(t.TempDir())
	silent, err := net.Listen("unix", "docker.sock")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()

	agent := startServer(t, "agent", "--interval=50ms", "--cgroup-root", root, "--kubernetes-log-dir=", "--docker-socket=docker.sock",
		"--kubernetes-api=in-cluster", "--kubernetes-labels=team", "--kubernetes-token-file", writeFile(t, "token", "hunter2\n"),
		"--kubernetes-ca-file", writeFile(t, "ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw}))))
	var body string
	eventually(t, "the pod's label arrives", func() bool {
		_, body = agent.get(t, "/metrics")
		return strings.Contains(body, `label_team="blue"`)
	})
	agent.stop(t)
	if !strings.Contains(body, `runtime="docker"`) || strings.Contains(body, "hidden") || strings.Contains(body+agent.stderr.String(), "hunter2") {
		t.Errorf("want the Docker container, no other label and no token in\n%s", body)
	}
}

func TestWrongDiscoverySettings(t *testing.T) {
	needLinux(t)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	token := writeFile(t, "token", "t")
	for args, want := range map[string]string{
		"--discover=none,docker":               "want none by itself",
		"--exclude=namespace=x":                "no such field",
		"--kubernetes-log-dir=/absent":         "want a directory that exists",
		"--kubernetes-labels=app":              "want --kubernetes-api too",
		"--kubernetes-api=in-cluster":          "KUBERNETES_SERVICE_HOST",
		"--docker-socket=tcp://localhost:2375": "want the path of a Unix socket",
		// With no Kubernetes to discover, nothing would be dialled even if these were accepted.
		"--discover=lxc --kubernetes-api=https://api.invalid --kubernetes-labels=a.b,a/b":     "cannot be told from",
		"--discover=lxc --kubernetes-api=http://api.invalid --kubernetes-token-file=" + token: "in clear",
	} {
		if got := jiffymon(t, append([]string{"sample"}, strings.Fields(args)...)...); got.status != exitUsage || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: got %+v, want %s", args, got, want)
		}
	}
}
