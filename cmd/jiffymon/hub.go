package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"jiffymon/internal/config"
	"jiffymon/internal/credential"
	"jiffymon/internal/hub"
	"jiffymon/internal/sdnotify"
	"jiffymon/internal/view"
	"jiffymon/internal/yarn"
)

// A hubCommand receives heartbeats and serves schedulers until it is stopped.
type hubCommand struct {
	*app
	opts                                       hub.Options
	listen, feedsListen                        string
	tokenFile, certFile, keyFile, clientCAFile string
	allowUnauthenticated                       bool
	managers                                   []string // URLs of ResourceManagers
	yarn                                       yarn.Options
}

func newHubCommand(app *app) *cobra.Command {
	c := &hubCommand{app: app}
	cmd := &cobra.Command{
		Use:   "hub",
		Short: "Receive heartbeats, and serve the cluster's load to schedulers",
		Long: `The hub receives the agents' heartbeats and serves nodes, applications and queues
as JSON, cluster metrics for Prometheus, and feeds for kube-scheduler and
Trimaran. It stores nothing: for availability run two, and have agents report
to both. SIGTERM or SIGINT stops it.`,
		Example: `  jiffymon hub
  jiffymon hub --listen :14713 --token-file /etc/jiffymon/token --feeds-listen 127.0.0.1:14714`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags, file, percent := cmd.Flags(), config.File().OrEmpty(), config.Float(1, 100)
	percent.Name = "percent"
	config.Var(flags, &c.listen, "listen", "127.0.0.1:14713", config.Listen(), "address to serve HTTP on")
	config.Var(flags, &c.feedsListen, "feeds-listen", "", config.Listen().OrEmpty(), "further address that serves only the schedulers' feeds, in plain HTTP and to anyone")
	declareTokenFile(flags, &c.tokenFile)
	config.Var(flags, &c.certFile, "tls-cert-file", "", file, "PEM certificate with which the hub serves HTTPS")
	config.Var(flags, &c.keyFile, "tls-key-file", "", file, "PEM key of the hub's certificate")
	config.Var(flags, &c.clientCAFile, "tls-client-ca-file", "", file, "PEM authorities of client certificates; each heartbeat then needs one that is made out to its node")
	declareAllowUnauthenticated(flags, &c.allowUnauthenticated)
	config.Var(flags, &c.opts.StaleAfter, "stale-after", 15*time.Second, config.Duration(100*time.Millisecond, 24*time.Hour), "silence after which a node has no figures")
	config.Var(flags, &c.opts.ForgetAfter, "forget-after", 10*time.Minute, config.Duration(100*time.Millisecond, 30*24*time.Hour), "further silence after which a stale node is no longer listed")
	config.Var(flags, &c.opts.FilterCPUPercent, "filter-cpu-percent", 90, percent, "CPU use over the last minute above which the extender's filter refuses a node; 100 refuses none")
	config.Var(flags, &c.opts.FilterMemoryPercent, "filter-memory-percent", 95, percent, "memory use above which the extender's filter refuses a node; 100 refuses none")
	declareYARNAccess(flags, &c.managers, &c.yarn, "the ResourceManagers", "")
	return cmd
}

func (c *hubCommand) run(ctx context.Context) error {
	ctx, stop := untilSignal(ctx)
	defer stop()
	if os.Getenv("GOMEMLIMIT") == "" {
		// Otherwise garbage may grow to as much again as the hub holds.
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(hub.MemoryBytes))
	}
	g := newGroup(ctx)
	err := c.start(g)
	if err == nil {
		<-g.ctx.Done()
		c.log.Info("stopping")
	}
	return errors.Join(err, g.finish())
}

func (c *hubCommand) start(g *group) error {
	serve, err := c.secure()
	if err != nil {
		return err
	}
	if err := c.openResourceManagers(); err != nil {
		return err
	}
	// The address that is judged is the one that is bound.
	address, err := net.ResolveTCPAddr("tcp", c.listen)
	if err != nil {
		return c.settings.Invalid("listen", "%w", err)
	}
	c.opts.LocalOnly = c.tokenFile == "" && c.clientCAFile == "" && !c.allowUnauthenticated
	if c.opts.LocalOnly && !address.IP.IsLoopback() {
		return c.settings.Invalid("listen", "beyond loopback anyone could report for any node: set --token-file, --tls-client-ca-file or --allow-unauthenticated")
	}
	c.opts.Page, c.opts.Version, c.opts.Logger = view.Page(), buildVersion(), c.log
	h := hub.New(c.opts)

	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("%w (--listen sets the address)", err)
	}
	serveHTTP(g, c.log, listener, hub.MaxNodes+maxConnections, h.Handler(), serve)
	listening := []any{"address", listener.Addr().String(), "version", c.opts.Version}
	if c.feedsListen != "" {
		feeds, err := net.Listen("tcp", c.feedsListen)
		if err != nil {
			return fmt.Errorf("%w (--feeds-listen sets the address)", err)
		}
		serveHTTP(g, c.log, feeds, maxConnections, h.FeedsHandler(), (*http.Server).Serve)
		listening = append(listening, "feeds", feeds.Addr().String())
	}
	c.log.Info("listening", listening...)
	g.run(func(ctx context.Context) error {
		h.Run(ctx)
		return nil
	})
	g.run(func(ctx context.Context) error {
		sdnotify.Run(ctx, c.log, h.Alive)
		return nil
	})
	return nil
}

func (c *hubCommand) openResourceManagers() error {
	if err := completeYARNAccess(c.app, &c.yarn); err != nil {
		return err
	}
	for _, url := range c.managers {
		manager, err := yarn.NewResourceManager(url, c.yarn)
		if err != nil {
			return config.Errorf("%w", err)
		}
		c.opts.ResourceManagers = append(c.opts.ResourceManagers, manager)
	}
	return nil
}

// secure opens the tokens and certificates, and returns how to serve with them.
func (c *hubCommand) secure() (serveFunc, error) {
	if c.tokenFile != "" {
		tokens, err := credential.Tokens(c.tokenFile, c.log)
		if err != nil {
			return nil, c.settings.Invalid("token-file", "%w", err)
		}
		c.opts.Tokens = tokens.Get
	}
	pair, err := openKeyPair(c.app, "tls", c.certFile, c.keyFile)
	switch {
	case err != nil:
		return nil, err
	case pair == nil && c.clientCAFile != "":
		return nil, c.settings.Invalid("tls-client-ca-file", "it needs --tls-cert-file and --tls-key-file")
	case pair == nil:
		return (*http.Server).Serve, nil
	}
	var clients *credential.File[*x509.CertPool]
	if c.clientCAFile != "" {
		if clients, err = credential.Authorities(c.clientCAFile, c.log); err != nil {
			return nil, c.settings.Invalid("tls-client-ca-file", "%w", err)
		}
		c.opts.ClientAuthorities = clients.Get
	}
	// HTTP/2 is not offered: it would cost more memory for each node's connection.
	renewed := &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		current := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*pair.Get()}}
		if clients != nil {
			// Probes have no certificate, so it is the routes that insist on one.
			current.ClientAuth, current.ClientCAs = tls.VerifyClientCertIfGiven, clients.Get()
		}
		return current, nil
	}}
	return func(s *http.Server, l net.Listener) error { return s.Serve(tls.NewListener(l, renewed)) }, nil
}
