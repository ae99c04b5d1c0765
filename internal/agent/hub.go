package agent

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime/debug"

	"jiffymon/internal/archive"
	"jiffymon/internal/config"
	"jiffymon/internal/credential"
	"jiffymon/internal/hub"
	"jiffymon/internal/sdnotify"
	"jiffymon/internal/server"
	"jiffymon/internal/task"
	"jiffymon/internal/view/web"
	"jiffymon/internal/yarn"
)

// HubSettings holds the settings of a hub.
type HubSettings struct {
	Options              hub.Options
	Archive              archive.Options
	Listen, FeedsListen  string
	TokenFile            string
	TLS                  TLSFiles // its CAFile verifies clients
	AllowUnauthenticated bool
	ResourceManagers     []string
	YARN                 yarn.Options // how to reach them
}

// RunHub receives heartbeats and serves schedulers until ctx ends or a part fails.
func RunHub(ctx context.Context, env *Env, s HubSettings) error {
	if os.Getenv("GOMEMLIMIT") == "" {
		// Without a limit, the heap grows to twice the live data before a collection.
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(hub.MemoryBytes))
	}
	return env.serve(ctx, func(_ context.Context, g *task.Group) error { return s.start(env, g) })
}

func (s *HubSettings) start(env *Env, g *task.Group) error {
	serve, err := s.openCredentials(env)
	if err != nil {
		return err
	}
	if err := s.openResourceManagers(env); err != nil {
		return err
	}
	// Resolve the name once, so that the loopback check sees the address that is bound.
	address, err := net.ResolveTCPAddr("tcp", s.Listen)
	if err != nil {
		return env.Invalid("listen", "%w", err)
	}
	s.Options.LocalOnly = s.TokenFile == "" && s.TLS.CAFile == "" && !s.AllowUnauthenticated
	if s.Options.LocalOnly && !address.IP.IsLoopback() {
		return env.Invalid("listen", "beyond loopback anyone could report for any node: set --token-file, --tls-client-ca-file or --allow-unauthenticated")
	}
	s.Options.Page, s.Options.Version, s.Options.Logger = web.Page(web.Hub), env.Version, env.Log
	if err := s.startArchive(env, g); err != nil {
		return err
	}
	h := hub.New(s.Options)

	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("%w (--listen sets the address)", err)
	}
	server.Start(g, env.Log, listener, hub.MaxNodes+server.MaxConnections, h.Handler(), serve)
	listening := []any{"address", listener.Addr().String(), "version", env.Version}
	if s.FeedsListen != "" {
		feeds, err := net.Listen("tcp", s.FeedsListen)
		if err != nil {
			return fmt.Errorf("%w (--feeds-listen sets the address)", err)
		}
		server.Start(g, env.Log, feeds, server.MaxConnections, h.FeedsHandler(), (*http.Server).Serve)
		listening = append(listening, "feeds", feeds.Addr().String())
	}
	env.Log.Info("listening", listening...)
	g.Go(h.Run)
	g.Go(func(ctx context.Context) { sdnotify.Run(ctx, env.Log, h.Alive) })
	return nil
}

func (s *HubSettings) startArchive(env *Env, g *task.Group) error {
	s.Archive.Logger = env.Log
	a, err := archive.Open(s.Archive)
	if err != nil && s.Archive.Dir == "" {
		env.Log.Warn("keeping no summaries of workloads, so report and advise cannot ask this hub: give it --usage-dir", "error", err)
		return nil
	} else if err != nil {
		return err
	}
	s.Options.Archive = a
	g.AtExit(a.Close)
	g.Go(a.Run)
	return nil
}

func (s *HubSettings) openResourceManagers(env *Env) error {
	if err := env.completeYARNAccess(&s.YARN); err != nil {
		return err
	}
	for _, url := range s.ResourceManagers {
		manager, err := yarn.NewResourceManager(url, s.YARN)
		if err != nil {
			return config.Errorf("%w", err)
		}
		s.Options.ResourceManagers = append(s.Options.ResourceManagers, manager)
	}
	return nil
}

// openCredentials opens the tokens and certificates, and returns how to serve with them.
func (s *HubSettings) openCredentials(env *Env) (_ server.ServeFunc, err error) {
	if s.Options.Tokens, err = env.Tokens("token-file", s.TokenFile); err != nil {
		return nil, err
	}
	pair, err := env.keyPair("tls", s.TLS)
	switch {
	case err != nil:
		return nil, err
	case pair == nil && s.TLS.CAFile != "":
		return nil, env.Invalid("tls-client-ca-file", "it needs --tls-cert-file and --tls-key-file")
	case pair == nil:
		return (*http.Server).Serve, nil
	}
	clients, err := credential.Authorities(s.TLS.CAFile, env.Log)
	if err != nil {
		return nil, env.Invalid("tls-client-ca-file", "%w", err)
	}
	if clients != nil {
		s.Options.ClientAuthorities = clients.Get
	}
	return server.TLS(pair.Get, s.Options.ClientAuthorities), nil
}
