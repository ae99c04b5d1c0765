package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"jiffymon/internal/agent"
	"jiffymon/internal/archive"
	"jiffymon/internal/config"
	"jiffymon/internal/hub"
)

func newHubCommand(app *app) *cobra.Command {
	var s agent.HubSettings
	cmd := &cobra.Command{
		Use:   "hub",
		Short: "Receive heartbeats, and serve the cluster's load to schedulers",
		Long: `The hub receives the agents' heartbeats and serves nodes, applications and queues
as JSON, cluster metrics for Prometheus, and feeds for kube-scheduler and
Trimaran. It also sums up what workloads use, for report and advise. For
availability run two, and have agents report to both. SIGTERM
or SIGINT stops it.`,
		Example: `  jiffymon hub
  jiffymon hub --listen :14713 --token-file /etc/jiffymon/token --feeds-listen 127.0.0.1:14714`,
		Args: noArguments,
		RunE: untilSignal(func(ctx context.Context, _ []string) error { return agent.RunHub(ctx, &app.Env, s) }),
	}
	flags, file, percent := cmd.Flags(), config.File().OrEmpty(), config.Float(1, 100)
	percent.Name = "percent"
	config.Var(flags, &s.Listen, "listen", "127.0.0.1:14713", config.Listen(), "address to serve HTTP on")
	config.Var(flags, &s.FeedsListen, "feeds-listen", "", config.Listen().OrEmpty(), "further address that serves only the schedulers' feeds, in plain HTTP and to anyone")
	declareCredentials(flags, &s.TokenFile, &s.AllowUnauthenticated)
	config.Var(flags, &s.TLS.CertFile, "tls-cert-file", "", file, "PEM certificate with which the hub serves HTTPS")
	config.Var(flags, &s.TLS.KeyFile, "tls-key-file", "", file, "PEM key of the hub's certificate")
	config.Var(flags, &s.TLS.CAFile, "tls-client-ca-file", "", file, "PEM authorities of client certificates; each heartbeat then needs one that is made out to its node")
	config.Var(flags, &s.Options.StaleAfter, "stale-after", 15*time.Second, config.Duration(100*time.Millisecond, 24*time.Hour), "silence after which a node has no figures")
	config.Var(flags, &s.Options.ForgetAfter, "forget-after", 10*time.Minute, config.Duration(100*time.Millisecond, 30*24*time.Hour), "further silence after which a stale node is no longer listed")
	config.Var(flags, &s.Options.FilterCPUPercent, "filter-cpu-percent", 90, percent, "CPU use over the last minute above which the extender's filter refuses a node; 100 refuses none")
	config.Var(flags, &s.Options.FilterMemoryPercent, "filter-memory-percent", 95, percent, "memory use above which the extender's filter refuses a node; 100 refuses none")
	config.Var(flags, &s.Options.ScoreBy, "score-by", hub.ByUse, config.Enum(hub.ByUse, hub.ByPredictedPeak), "what the extender ranks nodes by: use, or predicted-peak for the next hour")
	config.Var(flags, &s.Archive.Dir, "usage-dir", "", config.Path().OrEmpty(), "directory for the summaries of workloads (default: a temporary file of up to 64 MiB, which agents fill again after a restart)")
	config.Var(flags, &s.Archive.MaxBytes, "usage-max-size", archive.DefaultMaxBytes, config.Size(16<<20, 64<<30), "size of those summaries above which their oldest day goes")
	config.ListVar(flags, &s.ResourceManagers, "yarn-rm-url", nil, config.URL(), "ResourceManager to ask for applications' names and queues, such as http://rm:8088; repeat it for a standby")
	declareYARNAccess(flags, &s.YARN, "the ResourceManagers", "")
	return cmd
}
