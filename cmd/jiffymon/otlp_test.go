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

func TestAWrongOTLPVariableExitsTwo(t *testing.T) {
	needLinux(t)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	got := jiffymon(t, "agent", "--discover=none", "--listen=127.0.0.1:0", "--otlp-endpoint=http://127.0.0.1:4317")
	if got.status != 2 || !strings.Contains(got.stderr, `OTEL_EXPORTER_OTLP_PROTOCOL="grpc": want http/protobuf`) {
		t.Errorf("got %+v", got)
	}
}

func TestAgentKeepsItsOTLPSumsInTheStateDirectory(t *testing.T) {
	needLinux(t)
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer receiver.Close()
	dir := t.TempDir()
	agent := startServer(t, "agent", "--discover=none", "--interval=50ms", fmt.Sprint("--pid=test=", os.Getpid()),
		"--state-dir", dir, "--otlp-endpoint", receiver.URL, "--otlp-interval=100ms")
	eventually(t, "the sums are written", func() bool {
		sums, _ := os.ReadFile(filepath.Join(dir, "otlp-sums")) // it is missing until the first export
		return len(sums) > 0
	})
	agent.stop(t)
}
