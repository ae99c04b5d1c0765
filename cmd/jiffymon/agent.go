package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"jiffymon/internal/budget"
	"jiffymon/internal/config"
	"jiffymon/publish"
)

// maxConnections keeps clients from taking the descriptors that sampling needs.
const maxConnections = 256

// An agentPart is a feature of the agent, in a file of its own.
type agentPart interface {
	declare(flags *pflag.FlagSet)
	// start is called before the agent listens or samples. It may subscribe to
	// a.sampler, run tasks in a.group and change the fields that say how the
	// agent serves. For a wrong setting it returns a.settings.Invalid.
	start(a *agent) error
}

// An agentPreparer is an [agentPart] that also has a say in a.sampling.monitor
// or a.sampling.discovery. There is no a.sampler yet when prepare is called.
type agentPreparer interface {
	prepare(a *agent) error
}

// agentParts lists them in the order in which they start.
func agentParts() []agentPart {
	return []agentPart{
		budgetPart{},
		&ledgerPart{},
		&handoverPart{},
		&heartbeatPart{},
		&otlpPart{},
		&pagePart{},
		&webConfigPart{},
		&notifyPart{},
	}
}

// An agent samples and publishes until it is stopped.
type agent struct {
	*app
	sampling *sampling
	sampler  *sampler
	group    *group
	parts    []agentPart
	budget   budget.Budget // zero without a memory limit
	stateDir string        // "" without one

	// How the agent serves.
	listen  string
	handler publish.HandlerOptions // its Collectors add metrics to /metrics
	mux     *http.ServeMux         // for further routes; the handler gets the pattern "/"
	access  access
	serve   serveFunc
}

func newAgentCommand(app *app) *cobra.Command {
	a := &agent{app: app, parts: agentParts(), mux: http.NewServeMux(), serve: (*http.Server).Serve}
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Sample and publish until stopped",
		Long: `The agent samples the node's containers and serves the figures at /metrics, for
Prometheus, and at /api/v1/snapshot, as JSON. It only reads, and needs no
privileges. SIGTERM or SIGINT stops it.

Beyond loopback, its records of finished containers need a credential: see
--api-token-file.`,
		Example: `  jiffymon agent
  jiffymon agent --listen :14712 --cgroup '/batch/*'
  jiffymon agent --config /etc/jiffymon/jiffymon.yaml`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	a.sampling = newSampling(app, flags)
	config.Var(flags, &a.listen, "listen", "127.0.0.1:14712", config.Listen(), "address to serve HTTP on")
	config.Var(flags, &a.handler.Gzip, "gzip", false, config.Bool(), "compress responses for clients that accept it; this triples the CPU of a scrape")
	a.access.declare(flags)
	declareMetrics(flags, &a.handler.Prometheus)
	for _, part := range a.parts {
		part.declare(flags)
	}
	return cmd
}

func (a *agent) run(ctx context.Context) error {
	ctx, stop := untilSignal(ctx)
	defer stop()
	a.group = newGroup(ctx)
	err := a.start()
	if err == nil {
		<-a.group.ctx.Done()
		a.log.Info("stopping")
	}
	return errors.Join(err, a.group.finish())
}

func (a *agent) start() (err error) {
	a.handler.Version, a.handler.Logger = buildVersion(), a.log
	if err := a.access.open(a.app, "api-token-file", a.access.tokenFile); err != nil {
		return err
	}
	for _, part := range a.parts {
		if preparer, ok := part.(agentPreparer); ok {
			if err := preparer.prepare(a); err != nil {
				return err
			}
		}
	}
	if a.sampler, err = a.sampling.open(a.group); err != nil {
		return err
	}
	for _, part := range a.parts {
		if err := part.start(a); err != nil {
			return err
		}
	}
	handler, err := publish.NewHandler(a.sampler, a.handler)
	if err != nil {
		return err
	}
	a.mux.Handle("/", handler)

	// Listen first: should a read hang, the probes can still say so.
	listener, err := net.Listen("tcp", a.listen)
	if err != nil {
		return fmt.Errorf("%w (--listen sets the address)", err)
	}
	serveHTTP(a.group, a.log, listener, maxConnections, a.access.guard(a.mux), a.serve)
	a.log.Info("listening", "address", listener.Addr().String(), "version", a.handler.Version, "node", a.sampling.monitor.NodeName)
	a.sampler.start(a.group)
	return nil
}
