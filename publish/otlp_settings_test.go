package publish

import (
	"os"
	"strings"
	"testing"
	"time"
)

// setEnv replaces all OTEL_* variables with those given as NAME=value. A name that
// starts with _ gets the exporter's prefix.
func setEnv(t *testing.T, variables ...string) {
	for _, v := range os.Environ() {
		if name, _, _ := strings.Cut(v, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, v := range variables {
		name, value, _ := strings.Cut(v, "=")
		if strings.HasPrefix(name, "_") {
			name = "OTEL_EXPORTER_OTLP" + name
		}
		t.Setenv(name, value)
	}
}

func TestOTLPEndpoint(t *testing.T) {
	for _, c := range []struct{ option, env, want string }{
		{"", "", ""},
		{"", "_PROTOCOL=grpc", ""},
		{"http://a:4318", "", "http://a:4318/v1/metrics"},
		{"http://a/v1/metrics", "", "http://a/v1/metrics"},
		{"http://a/otlp/?k=v", "_METRICS_ENDPOINT=http://b OTEL_SDK_DISABLED=true", "http://a/otlp/v1/metrics?k=v"},
		{"", "_ENDPOINT=https://a/mine/", "https://a/mine/v1/metrics"},
		{"", "_ENDPOINT=http://a _METRICS_ENDPOINT=http://b", "http://b/"},
		{"", "_METRICS_ENDPOINT=http://b/as/is/", "http://b/as/is/"},
		{"", "_ENDPOINT=http://a OTEL_METRICS_EXPORTER=none", ""},
		{"", "_ENDPOINT=http://a OTEL_METRICS_EXPORTER=otlp/stdout", ""},
		{"", "_ENDPOINT=http://a OTEL_METRICS_EXPORTER=console,OTLP", "http://a/v1/metrics"},
		{"", "_ENDPOINT=http://a OTEL_SDK_DISABLED=TRUE", ""},
	} {
		setEnv(t, strings.Fields(c.env)...)
		e, err := NewOTLPExporter(nil, OTLPOptions{Endpoint: c.option})
		got := ""
		if e != nil {
			got = e.settings.url.String()
		}
		if err != nil || got != c.want {
			t.Errorf("%q with %q: got %q, error %v; want %q", c.option, c.env, got, err, c.want)
		}
	}
}

func TestOTLPVariables(t *testing.T) {
	setEnv(t, "_ENDPOINT=http://a", "_TIMEOUT=1", "_METRICS_TIMEOUT=2500",
		"OTEL_METRIC_EXPORT_INTERVAL=60000", "_COMPRESSION=GZIP", "_HEADERS= authorization = Basic%20a+b== ,x=1,",
		"OTEL_RESOURCE_ATTRIBUTES=service.name=loses,zone=a%2Cb,x%3Dy=z", "OTEL_SERVICE_NAME=wins")
	s, err := readOTLPSettings(&OTLPOptions{})
	if err != nil || s.timeout != 2500*time.Millisecond || s.interval != time.Minute || !s.gzip ||
		s.header.Get("Authorization") != "Basic a+b==" || s.header.Get("X") != "1" ||
		s.resource["service.name"] != "wins" || s.resource["zone"] != "a,b" || s.resource["x=y"] != "z" {
		t.Errorf("got %+v, error %v", s, err)
	}
}

func TestAnOTLPTimeoutOfZeroIsNone(t *testing.T) {
	setEnv(t, "_ENDPOINT=http://a", "_TIMEOUT=0")
	if s, err := readOTLPSettings(&OTLPOptions{}); err != nil || s.timeout != 0 {
		t.Errorf("got %v, error %v", s.timeout, err)
	}
}

func TestAWrongOTLPVariableIsNamedAndNoSecretIsQuoted(t *testing.T) {
	for _, setting := range []string{
		"_ENDPOINT=collector:4318", "_ENDPOINT=ftp://user:secret@a", "_METRICS_ENDPOINT=a?key=secret", "_ENDPOINT=http://",
		"_PROTOCOL=grpc", "_METRICS_PROTOCOL=http/json", "_COMPRESSION=zstd", "_TIMEOUT=10s", "_TIMEOUT=-1",
		"OTEL_METRIC_EXPORT_INTERVAL=0", "_METRICS_TEMPORALITY_PREFERENCE=delta", "OTEL_RESOURCE_ATTRIBUTES=a",
		"_HEADERS=Authorization: secret", "_HEADERS=Authorization: Basic secret==", "_HEADERS=a=secret%zz", "_HEADERS=a=secret%0Ab",
		"_CERTIFICATE=testdata/missing", "_CERTIFICATE=testdata/scrape.txt", "_CLIENT_KEY=testdata/scrape.txt",
	} {
		name, _, _ := strings.Cut(setting, "=")
		setEnv(t, "_ENDPOINT=http://a", setting)
		_, err := NewOTLPExporter(nil, OTLPOptions{})
		if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: error %v", setting, err)
		}
	}
}

func FuzzOTLPHeaders(f *testing.F) {
	for _, seed := range []string{"a=b,c=d%20e", "=", "a=%0d%0a", ",,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		header := new(otlpEnv).header(variable{"HEADERS", value})
		for name := range header {
			if name == "" || strings.ContainsAny(name+header.Get(name), "\r\n\x00") {
				t.Errorf("accepted %q", header)
			}
		}
	})
}
