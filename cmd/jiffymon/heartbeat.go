package main

import (
	"context"
	"crypto/tls"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"jiffymon/internal/config"
	"jiffymon/internal/credential"
	"jiffymon/publish"
)

// heartbeatPart reports the node's load to hubs and schedulers.
type heartbeatPart struct {
	opts                                 publish.HeartbeatOptions
	tokenFile, caFile, certFile, keyFile string
}

func (p *heartbeatPart) declare(flags *pflag.FlagSet) {
	config.ListVar(flags, &p.opts.URLs, "heartbeat-url", nil, config.URL(),
		"hub or scheduler to send heartbeats to, such as http://hub:14713; repeat it for several")
	config.Var(flags, &p.opts.Interval, "heartbeat-interval", 3*time.Second, config.Duration(10*time.Millisecond, time.Hour), "time between heartbeats")
	config.Var(flags, &p.opts.Timeout, "heartbeat-timeout", 5*time.Second, config.Duration(10*time.Millisecond, time.Hour), "how long a receiver may take to answer a heartbeat")
	declareTokenFile(flags, &p.tokenFile)
	config.Var(flags, &p.caFile, "heartbeat-ca-file", "", config.File().OrEmpty(), "PEM certificates to trust for receivers of heartbeats (default: the system's)")
	config.Var(flags, &p.certFile, "heartbeat-cert-file", "", config.File().OrEmpty(), "PEM client certificate for heartbeats, made out to the node's name")
	config.Var(flags, &p.keyFile, "heartbeat-key-file", "", config.File().OrEmpty(), "PEM key of the client certificate for heartbeats")
}

// declareTokenFile declares the setting that agents and hubs share.
func declareTokenFile(flags *pflag.FlagSet, path *string) {
	config.Var(flags, path, "token-file", "", config.File().OrEmpty(), "file of bearer tokens, one to a line: an agent sends the first with its heartbeats, and a hub accepts any")
}

func (p *heartbeatPart) start(a *agent) error {
	if len(p.opts.URLs) == 0 {
		// Only a token that stays here may open the records. One that goes out with
		// heartbeats is known to every receiver and to every other node.
		return a.access.open(a.app, "token-file", p.tokenFile)
	}
	if p.tokenFile != "" {
		tokens, err := credential.Tokens(p.tokenFile, a.log)
		if err != nil {
			return a.settings.Invalid("token-file", "%w", err)
		}
		p.opts.Token = func() string { return tokens.Get()[0] }
	}
	if err := p.secure(a.app); err != nil {
		return err
	}
	p.opts.Version, p.opts.Logger = a.handler.Version, a.log
	sender, err := publish.NewHeartbeatSender(a.sampler, p.opts)
	if err != nil {
		return a.settings.Invalid("heartbeat-url", "%w", err)
	}
	a.handler.Collectors = append(a.handler.Collectors, sender.Collector())
	a.group.run(func(ctx context.Context) error {
		sender.Run(ctx)
		return nil
	})
	return nil
}

// secure turns the certificate settings into p.opts.TLS.
func (p *heartbeatPart) secure(app *app) error {
	pair, err := openKeyPair(app, "heartbeat", p.certFile, p.keyFile)
	if err != nil {
		return err
	}
	roots, err := credential.Authorities(p.caFile, app.log)
	if err != nil {
		return app.settings.Invalid("heartbeat-ca-file", "%w", err)
	}
	if pair == nil && roots == nil {
		return nil
	}
	if !slices.ContainsFunc(p.opts.URLs, func(url string) bool { return strings.HasPrefix(strings.ToLower(url), "https:") }) {
		return app.settings.Invalid("heartbeat-url", "certificates are set for heartbeats, so want an https URL")
	}
	p.opts.TLS = func() *tls.Config { return credential.ClientTLS(roots, pair) }
	return nil
}

// openKeyPair opens the files that the settings PREFIX-cert-file and
// PREFIX-key-file name. It returns nil if neither is set.
func openKeyPair(app *app, prefix, certFile, keyFile string) (*credential.File[*tls.Certificate], error) {
	cert, key := prefix+"-cert-file", prefix+"-key-file"
	switch {
	case certFile == "" && keyFile == "":
		return nil, nil
	case keyFile == "":
		return nil, app.settings.Invalid(cert, "it needs --%s", key)
	case certFile == "":
		return nil, app.settings.Invalid(key, "it needs --%s", cert)
	}
	pair, err := credential.KeyPair(certFile, keyFile, app.log)
	if err != nil {
		return nil, app.settings.Invalid(cert, "%w", err)
	}
	return pair, nil
}
