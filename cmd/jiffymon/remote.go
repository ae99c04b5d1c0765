package main

import (
	"net/url"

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

// open returns a client of the agent or hub at a URL that --from gave.
func (r *remoteAccess) open(app *app, from string) (*top.Remote, error) {
	server, err := url.Parse(from)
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
