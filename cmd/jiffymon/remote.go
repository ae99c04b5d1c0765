package main

import (
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"jiffymon/internal/agent"
	"jiffymon/internal/config"
	"jiffymon/internal/view/top"
)

// remoteAccess holds the credentials for --from. They have their own settings, so
// that a shared configuration file cannot send the agent's token to any URL.
type remoteAccess struct {
	tokenFile, user string
	tls             agent.TLSFiles
}

func (r *remoteAccess) declare(flags *pflag.FlagSet) {
	file := config.File().OrEmpty()
	config.Var(flags, &r.tokenFile, "from-token-file", "", file, "file whose first line is the bearer token for --from, or the password of --from-user")
	config.Var(flags, &r.user, "from-user", "", config.Text().OrEmpty(), "user for basic authentication to --from")
	config.Var(flags, &r.tls.CAFile, "from-ca-file", "", file, "PEM certificates to trust for --from (default: the system's)")
	config.Var(flags, &r.tls.CertFile, "from-cert-file", "", file, "PEM client certificate for --from")
	config.Var(flags, &r.tls.KeyFile, "from-key-file", "", file, "PEM key of that certificate")
}

// serverType accepts the URL of an agent or a hub, or its host:port.
func serverType() config.Type[string] {
	server := config.URL()
	parseURL := server.Parse
	server.Accepts = "host:port, or " + server.Accepts
	server.Parse = func(text string) (string, error) {
		if text = strings.TrimSpace(text); !isHostPort(text) {
			return parseURL(text)
		}
		_, err := parseURL("http://" + text)
		return text, err
	}
	return server
}

func isHostPort(text string) bool {
	host, port, err := net.SplitHostPort(text)
	_, badPort := strconv.ParseUint(port, 10, 16)
	return err == nil && badPort == nil && !strings.ContainsAny(host, "/?#")
}

// urlOf gives a host:port its scheme, which is https on port 443 or if there are certificates for it.
func (r *remoteAccess) urlOf(from string) string {
	switch {
	case !isHostPort(from):
		return from
	case r.tls.CAFile != "" || r.tls.CertFile != "" || strings.HasSuffix(from, ":443"):
		return "https://" + from
	}
	return "http://" + from
}

// open returns a client of the agent or hub that --from gave.
func (r *remoteAccess) open(app *app, from string) (*top.Remote, error) {
	server, err := url.Parse(r.urlOf(from))
	if err != nil || server.RawQuery != "" {
		return nil, app.Invalid("from", "want a URL with no query")
	}
	secure, err := app.ClientTLS("from", r.tls)
	if err != nil {
		return nil, err
	}
	if r.user != "" && r.tokenFile == "" {
		return nil, app.Invalid("from-user", "it needs the password in --from-token-file")
	}
	remote := top.NewRemote(server, secure())
	remote.User = r.user
	remote.Tokens, err = app.Tokens("from-token-file", r.tokenFile)
	return remote, err
}
