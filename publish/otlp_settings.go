package publish

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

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

// otlpEnv reads variables. An empty one counts as unset.
type otlpEnv func(string) string

// variable is the name and value of a variable.
type variable struct{ name, value string }

func (env otlpEnv) get(name string) variable { return variable{name, strings.TrimSpace(env(name))} }

// exporter reads an option of the exporter. The variable specific to metrics wins.
func (env otlpEnv) exporter(option string) variable {
	if v := env.get("OTEL_EXPORTER_OTLP_METRICS_" + option); v.value != "" {
		return v
	}
	return env.get("OTEL_EXPORTER_OTLP_" + option)
}

// oneOf accepts an unset variable too.
func (v variable) oneOf(accepted ...string) error {
	if v.value == "" || slices.Contains(accepted, strings.ToLower(v.value)) {
		return nil
	}
	return fmt.Errorf("%s=%.40q: want %s", v.name, v.value, strings.Join(accepted, " or "))
}

func (v variable) milliseconds(unset time.Duration, least int64) (time.Duration, error) {
	if v.value == "" {
		return unset, nil
	}
	n, err := strconv.ParseInt(v.value, 10, 32)
	if err != nil || n < least {
		return 0, fmt.Errorf("%s=%.40q: want a number of milliseconds from %d", v.name, v.value, least)
	}
	return time.Duration(n) * time.Millisecond, nil
}

// pairs parses "key=value,key=value" with percent-encoding. Its errors quote
// nothing, because the values are often secrets.
func (v variable) pairs() (map[string]string, error) {
	pairs := map[string]string{}
	for i, item := range strings.Split(v.value, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		key, value, found := strings.Cut(item, "=")
		key, keyErr := url.PathUnescape(strings.TrimSpace(key))
		value, valueErr := url.PathUnescape(strings.TrimSpace(value))
		if !found || key == "" || keyErr != nil || valueErr != nil {
			return nil, fmt.Errorf("%s: item %d: want key=value, each percent-encoded", v.name, i+1)
		}
		pairs[key] = value
	}
	return pairs, nil
}

func readOTLPSettings(opts *OTLPOptions, env otlpEnv) (s otlpSettings, err error) {
	if s.url, err = env.endpoint(opts.Endpoint); err != nil || s.url == nil {
		return otlpSettings{}, err
	}
	compression := env.exporter("COMPRESSION")
	s.gzip = strings.EqualFold(compression.value, "gzip")
	if err := cmp.Or(
		compression.oneOf("gzip", "none"),
		env.exporter("PROTOCOL").oneOf("http/protobuf"),
		env.get("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE").oneOf("cumulative"),
	); err != nil {
		return otlpSettings{}, err
	}
	if s.interval = opts.Interval; s.interval <= 0 {
		if s.interval, err = env.get("OTEL_METRIC_EXPORT_INTERVAL").milliseconds(otlpDefaultInterval, 1); err != nil {
			return otlpSettings{}, err
		}
	}
	if s.timeout, err = env.exporter("TIMEOUT").milliseconds(otlpDefaultTimeout, 0); err != nil {
		return otlpSettings{}, err
	}
	if s.header, err = env.header(); err != nil {
		return otlpSettings{}, err
	}
	if s.tls, err = env.tls(opts.Logger); err != nil {
		return otlpSettings{}, err
	}
	s.resource, err = env.resource()
	return s, err
}

// secrets lists what may be credentials in the headers.
func (s *otlpSettings) secrets() (words []string) {
	for _, values := range s.header {
		words = append(words, strings.Fields(strings.Join(values, " "))...)
	}
	return slices.DeleteFunc(words, func(word string) bool { return len(word) < credential.MinWord })
}

func (env otlpEnv) endpoint(explicit string) (*url.URL, error) {
	v := variable{"the OTLP endpoint", explicit}
	if explicit == "" {
		exporters := strings.Fields(strings.ReplaceAll(strings.ToLower(env("OTEL_METRICS_EXPORTER")), ",", " "))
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

func (env otlpEnv) header() (http.Header, error) {
	v := env.exporter("HEADERS")
	pairs, err := v.pairs()
	if err != nil {
		return nil, err
	}
	header := http.Header{}
	for name, value := range pairs {
		if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }) ||
			strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
			return nil, fmt.Errorf("%s: a name or value has a character that HTTP does not allow", v.name)
		}
		header.Set(name, value)
	}
	return header, nil
}

func (env otlpEnv) tls(logger *slog.Logger) (*tls.Config, error) {
	ca, cert, key := env.exporter("CERTIFICATE"), env.exporter("CLIENT_CERTIFICATE"), env.exporter("CLIENT_KEY")
	roots, err := credential.Authorities(ca.value, logger)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ca.name, err)
	}
	if cert.value == "" && key.value == "" {
		return credential.ClientTLS(roots, nil), nil
	}
	pair, err := credential.KeyPair(cert.value, key.value, logger)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", cert.name, key.name, err)
	}
	return credential.ClientTLS(roots, pair), nil
}

func (env otlpEnv) resource() (map[string]string, error) {
	pairs, err := env.get("OTEL_RESOURCE_ATTRIBUTES").pairs()
	if err != nil {
		return nil, err
	}
	if name := env.get("OTEL_SERVICE_NAME").value; name != "" {
		pairs["service.name"] = name
	}
	attributes := map[string]string{}
	for key, value := range pairs {
		attributes[metric.Clean(key)] = metric.Clean(value)
	}
	return attributes, nil
}
