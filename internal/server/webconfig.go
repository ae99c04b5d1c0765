package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"regexp"

	"github.com/prometheus/exporter-toolkit/web"
	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/bcrypt"

	"jiffymon/internal/credential"
)

// A WebConfig is the path of a web configuration file: TLS and authentication,
// in the format that Prometheus and its exporters read.
type WebConfig string

// Validate checks the file. Its error quotes no value from the file.
func (w WebConfig) Validate() error {
	if err := web.Validate(string(w)); err != nil {
		return errors.New(redactYAML(err.Error()))
	}
	return nil
}

// ServeFunc serves as the file says. It reads the file again for each request
// and each TLS handshake.
func (w WebConfig) ServeFunc(logger *slog.Logger) ServeFunc {
	return func(server *http.Server, listener net.Listener) error {
		log := redactingHandler{logger.Handler()}
		server.ErrorLog = slog.NewLogLogger(log, slog.LevelDebug)
		err := web.Serve(listener, server, &web.FlagConfig{WebConfigFile: new(string(w))}, slog.New(log))
		if err != nil && yamlValue.MatchString(err.Error()) {
			return errors.New(redactYAML(err.Error()))
		}
		return err
	}
}

// Verified reports whether a request has a password from the file, or a client
// certificate from an authority that the file names. Reaching the handler proves
// neither: the file may ask only for TLS, and may change at any time.
func (w WebConfig) Verified(r *http.Request) bool {
	var file struct {
		Users map[string]string `yaml:"basic_auth_users"`
		TLS   struct {
			Authorities     string `yaml:"client_ca"`
			AuthoritiesFile string `yaml:"client_ca_file"`
		} `yaml:"tls_server_config"`
	}
	if text, err := os.ReadFile(string(w)); err != nil || yaml.Unmarshal(text, &file) != nil {
		return false
	}
	// If the file names no authority, TLS verifies against every public one.
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 && file.TLS.Authorities+file.TLS.AuthoritiesFile != "" {
		return true
	}
	user, password, given := r.BasicAuth()
	return given && bcrypt.CompareHashAndPassword([]byte(file.Users[user]), []byte(password)) == nil
}

// yamlValue matches where the YAML parser's errors quote the file: a value of
// the wrong type, or a value that it took for an alias or a mapping.
var yamlValue = regexp.MustCompile("(?s)`.*`|(anchor )'.*'|(invalid map key: ).*")

// redactYAML hides what may be a password in a line with a typo.
func redactYAML(message string) string {
	return yamlValue.ReplaceAllString(message, "${1}${2}"+credential.Hidden)
}

// A redactingHandler applies [redactYAML] to each log record.
type redactingHandler struct{ slog.Handler }

func (h redactingHandler) Handle(ctx context.Context, r slog.Record) error {
	clean := slog.NewRecord(r.Time, r.Level, redactYAML(r.Message), r.PC)
	r.Attrs(func(a slog.Attr) bool {
		if text := a.Value.String(); yamlValue.MatchString(text) {
			a.Value = slog.StringValue(redactYAML(text))
		}
		clean.AddAttrs(a)
		return true
	})
	return h.Handler.Handle(ctx, clean)
}
