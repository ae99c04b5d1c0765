// Package agent builds the running program from its settings: a sampler, the
// agent around a sampler, and the hub. It is the one package that knows every
// part, and it measures nothing itself.
package agent

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"jiffymon/internal/budget"
	"jiffymon/internal/console"
	"jiffymon/internal/history"
	"jiffymon/internal/ledger"
	"jiffymon/internal/predict"
	"jiffymon/internal/sdnotify"
	"jiffymon/internal/server"
	"jiffymon/internal/task"
	"jiffymon/internal/usage"
	"jiffymon/internal/view/web"
	"jiffymon/internal/why"
	"jiffymon/publish"
)

// Settings holds the settings of an agent.
type Settings struct {
	Sampling Sampling

	Listen               string
	Handler              publish.HandlerOptions
	WebConfigFile        string
	APITokenFile         string
	TokenFile            string
	AllowUnauthenticated bool

	Ledger          ledger.Options
	History         History
	Findings        bool
	PeakRiskPercent float64
	Handover        string // the file for the NodeManager plug-in
	Heartbeat       publish.HeartbeatOptions
	HeartbeatTLS    TLSFiles
	OTLP            publish.OTLPOptions
}

type agent struct {
	Settings
	env     *Env
	group   *task.Group
	sampler *Sampler
	history history.Source // nil if none is recorded
	usage   *usage.Recorder
	ledger  console.Ledger
	peaks   *predict.Node
}

// Run samples and publishes until ctx ends or a part fails.
func Run(ctx context.Context, env *Env, settings Settings) error {
	return env.serve(ctx, func(ctx context.Context, g *task.Group) error {
		a := &agent{Settings: settings, env: env, group: g}
		return a.start(ctx)
	})
}

func (a *agent) start(ctx context.Context) error {
	access, serve, err := a.Access(a.env)
	if err != nil {
		return err
	}
	if err := a.fitMemoryLimit(); err != nil {
		return err
	}
	a.Sampling.Monitor.BusiestProcesses = a.Findings || a.records()
	a.peaks = predict.NewNode(a.PeakRiskPercent / 100)
	a.Sampling.Monitor.Predict = a.peaks.Add
	if a.sampler, err = newSampler(a.group, a.env, a.Sampling); err != nil {
		return err
	}
	if a.sampler.EBPF != nil { // without it, held files take far more than the heap does
		budget.FavourMemory()
	}
	// Each output may add its own metrics to a.Handler.Collectors.
	for _, start := range []func() error{a.startLedger, a.keepPeaks, a.startFindings, a.startHandover, a.startHeartbeats, a.startOTLP} {
		if err := start(); err != nil {
			return err
		}
	}
	a.group.Go(a.notifySystemd)
	// Listen before sampling, so that the probes can report a read that hangs.
	if err := a.listen(access, serve); err != nil {
		return err
	}
	a.recordUsage()
	a.sampler.start(ctx, a.group)
	return nil
}

// Access reads the files that say who may use the agent's port, and returns how
// to guard and to serve it.
func (s *Settings) Access(env *Env) (_ *server.Access, _ server.ServeFunc, err error) {
	setting, file := "api-token-file", s.APITokenFile
	// A token that goes out with heartbeats must not open the records: every
	// receiver and every other node knows it.
	if file == "" && len(s.Heartbeat.URLs) == 0 {
		setting, file = "token-file", s.TokenFile
	}
	access := &server.Access{AllowUnauthenticated: s.AllowUnauthenticated}
	if access.Tokens, err = env.Tokens(setting, file); err != nil {
		return nil, nil, err
	}
	if s.WebConfigFile == "" {
		return access, (*http.Server).Serve, nil
	}
	webConfig := server.WebConfig(s.WebConfigFile)
	if err := webConfig.Validate(); err != nil {
		return nil, nil, env.Invalid("web-config-file", "%w", err)
	}
	access.Verified = webConfig.Verified
	return access, webConfig.ServeFunc(env.Log), nil
}

// fitMemoryLimit sizes the agent for the memory limit of its unit or pod, if any.
func (a *agent) fitMemoryLimit() error {
	b, limited := budget.Own()
	if !limited {
		return nil
	}
	a.Sampling.Monitor.MaxContainers, a.Ledger.MaxCheckpointBytes = b.Containers, b.Checkpoint
	a.env.Log.Debug("fitting into the memory limit", "bytes", b.Limit, "containers", b.Containers, "files", b.Files)
	return b.Apply()
}

// notifySystemd gives systemd the answers of /readyz and /healthz: the agent is
// ready with its first snapshot, and alive while the newest is fresh.
func (a *agent) notifySystemd(ctx context.Context) {
	select {
	case <-ctx.Done():
	case _, sampled := <-a.sampler.Snapshots:
		if sampled {
			sdnotify.Run(ctx, a.env.Log, func() bool {
				s := a.sampler.Monitor.Latest()
				return time.Since(s.Time) <= s.MaxAge()
			})
		}
	}
}

func (a *agent) listen(access *server.Access, serve server.ServeFunc) error {
	a.Handler.Version, a.Handler.Logger = a.env.Version, a.env.Log
	handler, err := publish.NewHandler(a.sampler.Monitor, a.Handler)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/", handler)
	why.AddRoutes(mux, a.history, a.env.Log)
	a.addUsageRoutes(mux)
	mux.Handle("GET /api/v1/timeline", console.TimelineRoute(a.history, a.env.Log))
	mux.Handle("GET /api/v1/ended", console.EndedRoute(a.ledger, a.env.Log))
	mux.Handle("GET /api/v1/advice", console.AdviceRoute(a.summaries(), a.env.Log))
	page := web.Page(web.Agent)
	mux.Handle("GET /{$}", page)
	mux.Handle("GET /ui/{file}", page)
	listener, err := net.Listen("tcp", a.Listen)
	if err != nil {
		return fmt.Errorf("%w (--listen sets the address)", err)
	}
	server.Start(a.group, a.env.Log, listener, server.MaxConnections, access.Guard(mux), serve)
	a.env.Log.Info("listening", "address", listener.Addr().String(), "version", a.env.Version, "node", a.sampler.Settings.Monitor.NodeName)
	return nil
}
