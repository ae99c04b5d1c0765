package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"jiffymon/internal/agent"
	"jiffymon/internal/config"
	"jiffymon/internal/history"
	"jiffymon/internal/ledger"
)

func newAgentCommand(app *app) *cobra.Command {
	var settings agent.Settings
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Sample and publish until stopped",
		Long: `The agent samples the node's containers and serves the figures at /metrics, for
Prometheus, and at /api/v1/snapshot, as JSON. It only reads, and needs no
privileges. SIGTERM or SIGINT stops it.

Beyond loopback, its history, findings and records of finished containers need a
credential: see --api-token-file.`,
		Example: `  jiffymon agent
  jiffymon agent --listen :14712 --cgroup '/batch/*'
  jiffymon agent --config /etc/jiffymon/jiffymon.yaml`,
		Args: noArguments,
		RunE: untilSignal(func(ctx context.Context, _ []string) error { return agent.Run(ctx, &app.Env, settings) }),
	}
	declareSampling(cmd.Flags(), &settings.Sampling)
	declareAgent(cmd.Flags(), &settings)
	return cmd
}

// declareAgent declares the agent's flags, other than those of sampling.
func declareAgent(flags *pflag.FlagSet, s *agent.Settings) {
	file := config.File().OrEmpty()
	config.Var(flags, &s.Listen, "listen", packagedListen, config.Listen(), "address to serve HTTP on")
	config.Var(flags, &s.Handler.Gzip, "gzip", false, config.Bool(), "compress responses for clients that accept it; this triples the CPU of a scrape")
	config.Var(flags, &s.WebConfigFile, "web-config-file", "", file, "TLS and authentication for the port, in the format of Prometheus's web configuration")
	config.Var(flags, &s.APITokenFile, "api-token-file", "", file,
		"file of bearer tokens, one to a line, of which a reader of the agent's records needs one (default: --token-file, if the agent sends no heartbeats)")
	declareCredentials(flags, &s.TokenFile, &s.AllowUnauthenticated)
	declareMetrics(flags, &s.Handler.Prometheus)

	const year = 365 * 24 * time.Hour
	config.Var(flags, &s.Ledger.Dir, "state-dir", "", config.Path().OrEmpty(),
		fmt.Sprintf("directory for the history, the ledger of finished containers and the restart checkpoint (default: no history, and the last %d records in memory)", ledger.RingSize))
	config.Var(flags, &s.Ledger.MaxBytes, "ledger-max-size", ledger.DefaultMaxBytes, config.Size(1<<20, 64<<30), "size of the ledger above which its oldest records go")
	config.Var(flags, &s.Ledger.MaxAge, "ledger-max-age", ledger.DefaultMaxAge, config.Duration(time.Hour, 10*year), "time for which the ledger keeps a record")

	config.Var(flags, &s.History.On, "history", true, config.Bool(), "record every snapshot in the state directory, if there is one")
	config.Var(flags, &s.History.MaxBytes, "history-max-size", history.DefaultMaxBytes, config.Size(16<<20, 64<<30), "size that the history never exceeds")
	config.Var(flags, &s.History.SampleAge, "history-sample-age", history.DefaultSampleAge, config.Duration(time.Hour, year), "time for which the history keeps every snapshot")
	config.Var(flags, &s.History.MinuteAge, "history-max-age", history.DefaultMinuteAge, config.Duration(time.Hour, 10*year), "time for which it keeps each minute's means and maxima")
	config.Var(flags, &s.PeakRiskPercent, "peak-risk", 1, riskType(), "how often the node's use may exceed its predicted peak within the hour")
	config.Var(flags, &s.Findings, "findings", true, config.Bool(), "look for waits, kills and their causes as they happen, and log, count and serve them")

	config.Var(flags, &s.Handover, "yarn-handover", "", config.Path().OrEmpty(), "file to keep for the NodeManager plug-in, which looks for /run/jiffymon/yarn-handover")

	config.ListVar(flags, &s.Heartbeat.URLs, "heartbeat-url", nil, config.URL(),
		"hub or scheduler to send heartbeats to, such as http://hub:14713; repeat it for several")
	config.Var(flags, &s.Heartbeat.Interval, "heartbeat-interval", 3*time.Second, config.Duration(10*time.Millisecond, time.Hour), "time between heartbeats")
	config.Var(flags, &s.Heartbeat.Timeout, "heartbeat-timeout", 5*time.Second, config.Duration(10*time.Millisecond, time.Hour), "how long a receiver may take to answer a heartbeat")
	config.Var(flags, &s.HeartbeatTLS.CAFile, "heartbeat-ca-file", "", file, "PEM certificates to trust for receivers of heartbeats (default: the system's)")
	config.Var(flags, &s.HeartbeatTLS.CertFile, "heartbeat-cert-file", "", file, "PEM client certificate for heartbeats, made out to the node's name")
	config.Var(flags, &s.HeartbeatTLS.KeyFile, "heartbeat-key-file", "", file, "PEM key of the client certificate for heartbeats")

	config.Var(flags, &s.OTLP.Endpoint, "otlp-endpoint", "", config.URL().OrEmpty(),
		"OpenTelemetry receiver to push to over HTTP, such as http://localhost:4318 (default: $OTEL_EXPORTER_OTLP_ENDPOINT, or none)")
	config.Var(flags, &s.OTLP.Interval, "otlp-interval", 15*time.Second, config.Duration(100*time.Millisecond, time.Hour),
		"time between pushes to the OpenTelemetry receiver")
}

// declareCredentials declares the flags that the agent and the hub share.
func declareCredentials(flags *pflag.FlagSet, tokenFile *string, allowUnauthenticated *bool) {
	config.Var(flags, tokenFile, "token-file", "", config.File().OrEmpty(), "file of bearer tokens, one to a line: an agent sends the first with its heartbeats, and a hub accepts any")
	config.Var(flags, allowUnauthenticated, "allow-unauthenticated", false, config.Bool(), "where no credential is set, serve every route to anyone, also beyond loopback")
}
