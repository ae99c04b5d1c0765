package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCheckTriesWhatIsConfigured(t *testing.T) {
	needLinux(t)
	const token = "0123456789abcdef0123456789abcdef"
	tokenFile := writeFile(t, "token", token)
	hub := startServer(t, "hub", "--token-file", tokenFile)
	answering := func(status int) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		t.Cleanup(server.Close)
		return server.URL
	}
	refuser := answering(http.StatusForbidden)
	stopped := httptest.NewUnstartedServer(nil)
	closed := "http://" + stopped.Listener.Addr().String()
	stopped.Close()
	yarnSite := writeFile(t, "yarn-site.xml", `<configuration>
<property><name>yarn.nodemanager.resource.percentage-physical-cpu-limit</name><value>80</value></property>
</configuration>`)
	yarn := " --yarn-conf " + filepath.Dir(yarnSite) + " --yarn-local-dir " + t.TempDir()

	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{fmt.Sprint("--listen 127.0.0.1:0 --pid test=", os.Getpid()), exitDone, "by runtime: process 1"},
		{"--pid lost=4194303", exitFailed, "FAIL --pid lost=4194303"},
		{"--heartbeat-url " + hub.url + " --token-file " + tokenFile, exitDone, "ok the receiver of heartbeats"},
		{"--heartbeat-url " + hub.url + "?key=" + token, exitFailed, "it refuses the credentials"},
		{"--heartbeat-url " + closed + "?key=" + token, exitFailed, "connection refused"},
		{"--heartbeat-url " + refuser, exitFailed, "it refuses the credentials (status 403)"},
		{"--heartbeat-url " + answering(http.StatusFound), exitFailed, "it redirects"},
		{"--heartbeat-url " + answering(http.StatusServiceUnavailable), exitFailed, "status 503"},
		{"--heartbeat-url " + answering(http.StatusNotFound), exitDone, "are unproven"},
		{"--heartbeat-url " + answering(http.StatusMethodNotAllowed), exitDone, "ok the receiver of heartbeats"},
		{"--heartbeat-url " + answering(http.StatusNotImplemented), exitDone, "ok the receiver of heartbeats"},
		{"--otlp-endpoint " + refuser, exitDone, "accepts connections"},
		{"--otlp-endpoint " + closed, exitFailed, "FAIL OTLP to"},
		{"--state-dir " + tokenFile, exitFailed, "is not a directory"},
		{"--docker-socket " + filepath.Join(t.TempDir(), "absent"), exitFailed, "FAIL no names from the docker socket"},
		{"--discover kubernetes --kubernetes-api " + refuser, exitFailed, "FAIL no names from the Kubernetes API server"},
		{"--yarn-url none --yarn-vcores 8" + yarn, exitDone, "cpu-vcores = 8 (--yarn-vcores)"},
		{"--yarn-url none" + yarn, exitDone, "percentage-physical-cpu-limit = 80 (/"},
		{"--discover yarn --yarn-url " + closed + yarn, exitFailed, "FAIL the NodeManager at"},
	} {
		args := strings.Fields("check --interval=20ms --exit-accounting=false --kubernetes-log-dir= --yarn-conf=none " + c.args)
		if !strings.Contains(c.args, "--discover") {
			args = append(args, "--discover=none")
		}
		got := jiffymon(t, args...)
		if got.status != c.status || !strings.Contains(strings.Join(strings.Fields(got.stdout), " "), c.want) || strings.Contains(got.stdout+got.stderr, token) {
			t.Errorf("%s: want status %d, %q and no token; got %+v", c.args, c.status, c.want, got)
		}
	}
	if nodes := jiffymon(t, "top", "--from", hub.url, "--from-user=anyone", "--from-token-file", tokenFile); !strings.Contains(nodes.stdout, "no nodes") {
		t.Errorf("the hub has taken a check for a heartbeat: %+v", nodes)
	}
}

func TestCheckRefusesATokenFileThatTheAgentWould(t *testing.T) {
	needLinux(t)
	got := jiffymon(t, "check", "--interval=20ms", "--discover=none", "--yarn-conf=none", "--api-token-file", writeFile(t, "empty", "\n"))
	if got.status != exitUsage || !strings.Contains(got.stderr, "holds no token") {
		t.Errorf("got %+v", got)
	}
}
