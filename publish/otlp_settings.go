package publish

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"jiffymon/internal/credential"
	"jiffymon/metric"
)

const (
	otlpPath            = "v1/metrics"
	otlpDefaultInterval = 15 * time.Second
	otlpDefaultTimeout  = 10 * time.Second
)

// otlpSettings are the options merged with OpenTelemetry's standard variables.
type otlpSettings struct {
	url      *url.URL // nil when nothing is to be exported
	interval time.Duration
	timeout  time.Duration // 0 for none
	gzip     bool
	header   http.Header
	tls      *tls.Config
	resource map[string]string
}

// otlpEnv reads variables, and keeps the first error. An empty variable counts as unset.
type otlpEnv struct{ err error }

func (env *otlpEnv) fail(format string, args ...any) {
	env.err = cmp.Or(env.err, fmt.Errorf(format, args...))
}

// variable is the name and value of a variable.
type variable struct{ name, value string }

func (env *otlpEnv) get(name string) variable {
	return variable{name, strings.TrimSpace(os.Getenv(name))}
}

// exporter reads an option of the exporter. The variable specific to metrics wins.
func (env *otlpEnv) exporter(option string) variable {
	if v := env.get("OTEL_EXPORTER_OTLP_METRICS_" + option); v.value != "" {
		return v
	}
	return env.get("OTEL_EXPORTER_OTLP_" + option)
}

// oneOf returns the value in lower case. It accepts an unset variable too.
func (env *otlpEnv) oneOf(v variable, accepted ...string) string {
	value := strings.ToLower(v.value)
	if value != "" && !slices.Contains(accepted, value) {
		env.fail("%s=%.40q: want %s", v.name, v.value, strings.Join(accepted, " or "))
	}
	return value
}

func (env *otlpEnv) milliseconds(v variable, unset time.Duration, least int64) time.Duration {
	if v.value == "" {
		return unset
	}
	n, err := strconv.ParseInt(v.value, 10, 32)
	if err != nil || n < least {
		env.fail("%s=%.40q: want a number of milliseconds from %d", v.name, v.value, least)
	}
	return time.Duration(n) * time.Millisecond
}

// pairs parses "key=value,key=value" with percent-encoding. Its errors quote
// nothing, because the values are often secrets.
func (env *otlpEnv) pairs(v variable) map[string]string {
	pairs := map[string]string{}
	for i, item := range strings.Split(v.value, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		key, value, found := strings.Cut(item, "=")
		key, keyErr := url.PathUnescape(strings.TrimSpace(key))
		value, valueErr := url.PathUnescape(strings.TrimSpace(value))
		if !found || key == "" || keyErr != nil || valueErr != nil {
			env.fail("%s: item %d: want key=value, each percent-encoded", v.name, i+1)
			return nil
		}
		pairs[key] = value
	}
	return pairs
}

func readOTLPSettings(opts *OTLPOptions) (s otlpSettings, err error) {
	env := new(otlpEnv)
	if s.url, err = env.endpoint(opts.Endpoint); s.url == nil {
		return s, err
	}
	s.gzip = env.oneOf(env.exporter("COMPRESSION"), "gzip", "none") == "gzip"
	env.oneOf(env.exporter("PROTOCOL"), "http/protobuf")
	env.oneOf(env.get("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"), "cumulative")
	if s.interval = opts.Interval; s.interval <= 0 {
		s.interval = env.milliseconds(env.get("OTEL_METRIC_EXPORT_INTERVAL"), otlpDefaultInterval, 1)
	}
	s.timeout = env.milliseconds(env.exporter("TIMEOUT"), otlpDefaultTimeout, 0)
	s.header, s.tls, s.resource = env.header(env.exporter("HEADERS")), env.tls(opts.Logger), env.resource()
	return s, env.err
}

// secrets lists what may be credentials in the headers.
func (s *otlpSettings) secrets() (words []string) {
	for _, values := range s.header {
		words = append(words, strings.Fields(strings.Join(values, " "))...)
	}
	return slices.DeleteFunc(words, func(word string) bool { return len(word) < credential.MinWord })
}

func (env *otlpEnv) endpoint(explicit string) (*url.URL, error) {
	v := variable{"the OTLP endpoint", explicit}
	if explicit == "" {
		exporters := strings.Fields(strings.ReplaceAll(strings.ToLower(os.Getenv("OTEL_METRICS_EXPORTER")), ",", " "))
		if strings.EqualFold(env.get("OTEL_SDK_DISABLED").value, "true") || len(exporters) > 0 && !slices.Contains(exporters, "otlp") {
			return nil, nil
		}
		if v = env.exporter("ENDPOINT"); v.value == "" {
			return nil, nil
		}
	}
	u, err := url.Parse(v.value)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		if !strings.ContainsAny(v.value, "@?") { // or it may hold a password or a key
			v.name += fmt.Sprintf(" %.200q", v.value)
		}
		return nil, fmt.Errorf("%s: want an http or https URL, such as http://localhost:4318", v.name)
	}
	complete := v.name == "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT" || explicit != "" && strings.HasSuffix(u.Path, "/"+otlpPath)
	if u.Path == "" {
		u.Path = "/"
	}
	if !complete {
		u = u.JoinPath(otlpPath)
	}
	return u, nil
}

func (env *otlpEnv) header(v variable) http.Header {
	header := http.Header{}
	for name, value := range env.pairs(v) {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			env.fail("%s: a name or value has a character that HTTP does not allow", v.name)
			return nil
		}
		header.Set(name, value)
	}
	return header
}

func (env *otlpEnv) tls(logger *slog.Logger) *tls.Config {
	ca, cert, key := env.exporter("CERTIFICATE"), env.exporter("CLIENT_CERTIFICATE"), env.exporter("CLIENT_KEY")
	roots, err := credential.Authorities(ca.value, logger)
	if err != nil {
		env.fail("%s: %w", ca.name, err)
	}
	if cert.value == "" && key.value == "" {
		return credential.ClientTLS(roots, nil)
	}
	pair, err := credential.KeyPair(cert.value, key.value, logger)
	if err != nil {
		env.fail("%s and %s: %w", cert.name, key.name, err)
	}
	return credential.ClientTLS(roots, pair)
}

func (env *otlpEnv) resource() map[string]string {
	attributes := map[string]string{}
	for key, value := range env.pairs(env.get("OTEL_RESOURCE_ATTRIBUTES")) {
		attributes[metric.Clean(key)] = metric.Clean(value)
	}
	if name := env.get("OTEL_SERVICE_NAME").value; name != "" {
		attributes["service.name"] = metric.Clean(name)
	}
	return attributes
}
