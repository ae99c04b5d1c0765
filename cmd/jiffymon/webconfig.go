package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"regexp"

	"github.com/prometheus/exporter-toolkit/web"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/bcrypt"

	"jiffymon/internal/config"
	"jiffymon/internal/credential"
)

// webConfigPart puts the agent's port behind the TLS and authentication of a
// web configuration file, the one that Prometheus and its exporters read.
type webConfigPart struct {
	file string
}

func (w *webConfigPart) declare(flags *pflag.FlagSet) {
	config.Var(flags, &w.file, "web-config-file", "", config.File().OrEmpty(), "TLS and authentication for the port, in the format of Prometheus's web configuration")
}

func (w *webConfigPart) start(a *agent) error {
	if w.file == "" {
		return nil
	}
	if err := web.Validate(w.file); err != nil {
		return a.settings.Invalid("web-config-file", "%s", withoutValues(err.Error()))
	}
	a.access.verified = w.verified
	a.serve = func(server *http.Server, listener net.Listener) error {
		// The file is read again for each request and each TLS handshake.
		log := valuelessHandler{a.log.Handler()}
		server.ErrorLog = slog.NewLogLogger(log, slog.LevelDebug)
		err := web.Serve(listener, server, &web.FlagConfig{WebConfigFile: &w.file}, slog.New(log))
		if err != nil && yamlValue.MatchString(err.Error()) {
			return errors.New(withoutValues(err.Error()))
		}
		return err
	}
	return nil
}

// verified reports whether a request has a password of the file, or a certificate
// of an authority that it names. That the request got this far proves neither:
// the file may ask for TLS alone, and may change at any time.
func (w *webConfigPart) verified(r *http.Request) bool {
	var file struct {
		Users map[string]string `yaml:"basic_auth_users"`
		TLS   struct {
			Authorities     string `yaml:"client_ca"`
			AuthoritiesFile string `yaml:"client_ca_file"`
		} `yaml:"tls_server_config"`
	}
	if text, err := os.ReadFile(w.file); err != nil || yaml.Unmarshal(text, &file) != nil {
		return false
	}
	// With no authority named, TLS would accept those of the whole Internet.
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 && file.TLS.Authorities+file.TLS.AuthoritiesFile != "" {
		return true
	}
	user, password, given := r.BasicAuth()
	return given && bcrypt.CompareHashAndPassword([]byte(file.Users[user]), []byte(password)) == nil
}

// yamlValue matches where the YAML parser's errors quote the file: a value of
// the wrong type, or one that it took for an alias or a mapping.
var yamlValue = regexp.MustCompile("(?s)`.*`|(anchor )'.*'|(invalid map key: ).*")

// withoutValues hides what may be a password in a line with a typo.
func withoutValues(message string) string {
	return yamlValue.ReplaceAllString(message, "${1}${2}"+credential.Hidden)
}

// A valuelessHandler logs [withoutValues].
type valuelessHandler struct{ slog.Handler }

func (h valuelessHandler) Handle(ctx context.Context, r slog.Record) error {
	clean := slog.NewRecord(r.Time, r.Level, withoutValues(r.Message), r.PC)
	r.Attrs(func(a slog.Attr) bool {
		if text := a.Value.String(); yamlValue.MatchString(text) {
			a.Value = slog.StringValue(withoutValues(text))
		}
		clean.AddAttrs(a)
		return true
	})
	return h.Handler.Handle(ctx, clean)
}
