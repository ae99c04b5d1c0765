package agent

import (
	"slices"
	"strings"

	"jiffymon/publish"
)

// HeartbeatOptions returns the heartbeat's options, with its token and certificates.
func (s *Settings) HeartbeatOptions(env *Env) (publish.HeartbeatOptions, error) {
	opts := s.Heartbeat
	opts.Version, opts.Logger = env.Version, env.Log
	opts.WithholdSnapshots = s.WebConfigFile != "" // which guards them on the agent's own port
	tokens, err := env.Tokens("token-file", s.TokenFile)
	if err != nil {
		return opts, err
	}
	if tokens != nil {
		opts.Token = func() string { return tokens()[0] }
	}
	if s.HeartbeatTLS == (TLSFiles{}) {
		return opts, nil
	}
	if opts.TLS, err = env.ClientTLS("heartbeat", s.HeartbeatTLS); err != nil {
		return opts, err
	}
	if !slices.ContainsFunc(opts.URLs, func(url string) bool { return strings.HasPrefix(strings.ToLower(url), "https:") }) {
		return opts, env.Invalid("heartbeat-url", "certificates are set for heartbeats, so want an https URL")
	}
	return opts, nil
}

// startHeartbeats reports the node's load to hubs and schedulers.
func (a *agent) startHeartbeats() error {
	if len(a.Heartbeat.URLs) == 0 {
		return nil
	}
	opts, err := a.HeartbeatOptions(a.env)
	if err != nil {
		return err
	}
	sender, err := publish.NewHeartbeatSender(a.sampler.Monitor, opts)
	if err != nil {
		return a.env.Invalid("heartbeat-url", "%w", err)
	}
	a.Handler.Collectors = append(a.Handler.Collectors, sender.Collector())
	a.group.Go(sender.Run)
	return nil
}
