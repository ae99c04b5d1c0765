package main

import (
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
