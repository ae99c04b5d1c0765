package main

import (
	"crypto/tls"
	"net/http"
	"net/url"

	"github.com/spf13/pflag"

	"jiffymon/internal/config"
	"jiffymon/internal/credential"
	"jiffymon/internal/view"
)

// remoteAccess holds the credentials for --from. They are not the agent's own,
// which a shared configuration file would otherwise send to any URL.
type remoteAccess struct {
	tokenFile, user, caFile, certFile, keyFile string
}

func (r *remoteAccess) declare(flags *pflag.FlagSet) {
	file := config.File().OrEmpty()
	config.Var(flags, &r.tokenFile, "from-token-file", "", file, "file whose first line is the bearer token for --from, or the password of --from-user")
	config.Var(flags, &r.user, "from-user", "", config.Text().OrEmpty(), "user for basic authentication to --from")
	config.Var(flags, &r.caFile, "from-ca-file", "", file, "PEM certificates to trust for --from (default: the system's)")
	config.Var(flags, &r.certFile, "from-cert-file", "", file, "PEM client certificate for --from")
	config.Var(flags, &r.keyFile, "from-key-file", "", file, "PEM key of that certificate")
}

// open returns a client of the agent or hub at a URL that --from gave.
func (r *remoteAccess) open(app *app, from string) (*view.Remote, error) {
	server, err := url.Parse(from)
	if err != nil || server.RawQuery != "" {
		return nil, app.settings.Invalid("from", "want a URL with no query")
	}
	secure, err := r.secure(app)
	if err != nil {
		return nil, err
	}
	remote := view.NewRemote(server, secure)
	if r.tokenFile == "" {
		if r.user != "" {
			return nil, app.settings.Invalid("from-user", "it needs the password in --from-token-file")
		}
		return remote, nil
	}
	tokens, err := credential.Tokens(r.tokenFile, app.log)
	if err != nil {
		return nil, app.settings.Invalid("from-token-file", "%w", err)
	}
	remote.Authorize = func(request *http.Request) {
		if token := tokens.Get()[0]; r.user != "" {
			request.SetBasicAuth(r.user, token)
		} else {
			request.Header.Set("Authorization", "Bearer "+token)
		}
	}
	return remote, nil
}

func (r *remoteAccess) secure(app *app) (*tls.Config, error) {
	pair, err := openKeyPair(app, "from", r.certFile, r.keyFile)
	if err != nil {
		return nil, err
	}
	roots, err := credential.Authorities(r.caFile, app.log)
	if err != nil {
		return nil, app.settings.Invalid("from-ca-file", "%w", err)
	}
	return credential.ClientTLS(roots, pair), nil
}
