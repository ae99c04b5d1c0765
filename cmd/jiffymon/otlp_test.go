package main

import (
	"strings"
	"testing"

	"jiffymon/internal/nodetest"
)

func TestAWrongOTLPVariableExitsTwo(t *testing.T) {
	needLinux(t)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	got := jiffymon(t, "agent", "--discover=none", "--listen=127.0.0.1:0", "--otlp-endpoint=http://127.0.0.1:4317")
	if got.status != 2 || !strings.Contains(got.stderr, `OTEL_EXPORTER_OTLP_PROTOCOL="grpc": want http/protobuf`) {
		t.Errorf("got %+v", got)
	}
}

func TestBootTimeIsTheKernelsOrUnknown(t *testing.T) {
	proc := nodetest.NewTree(t, nodetest.Files{"known/stat": "btime 1700000000\n", "unknown/stat": "ctxt 1\n"})
	if got := bootTime(proc.Root + "/known"); got.Unix() != 1700000000 {
		t.Errorf("got %v", got)
	}
	if got := bootTime(proc.Root + "/unknown"); !got.IsZero() {
		t.Errorf("got %v", got)
	}
}
