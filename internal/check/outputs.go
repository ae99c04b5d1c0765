package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"jiffymon/internal/agent"
	"jiffymon/internal/config"
	"jiffymon/publish"
)

// checkOutputs tries what the agent would write and push to.
func (n *Node) checkOutputs(ctx context.Context, env *agent.Env, settings *agent.Settings, sampler *agent.Sampler) error {
	n.section("Outputs")
	if _, _, err := settings.Access(env); err != nil {
		return err
	}
	if dir := settings.Ledger.Dir; dir != "" {
		n.checkDirectory("state-dir", dir)
	}
	if file := settings.Handover; file != "" {
		n.checkDirectory("yarn-handover", filepath.Dir(file))
	}
	if err := n.checkHeartbeats(ctx, env, settings); err != nil {
		return err
	}
	if err := n.checkOTLP(ctx, sampler.Monitor, settings.OTLP); err != nil {
		return err
	}
	if file := settings.WebConfigFile; file != "" {
		n.ok("--web-config-file %s is valid", file)
	}
	return nil
}

func (n *Node) checkDirectory(flag, dir string) {
	if err := checkWritable(dir); err != nil {
		n.problem(true, fmt.Sprintf("--%s: %v", flag, err), "give the agent's user a directory of its own there")
	} else {
		n.ok("--%s: this user can write in %s", flag, dir)
	}
}

func (n *Node) checkHeartbeats(ctx context.Context, env *agent.Env, settings *agent.Settings) error {
	if len(settings.Heartbeat.URLs) == 0 {
		return nil
	}
	opts, err := settings.HeartbeatOptions(env)
	if err != nil {
		return err
	}
	for _, text := range opts.URLs {
		receiver, _ := url.Parse(text) // the flag accepts only URLs
		// A hub checks credentials only on a route that exists for GET, so ask for such a route.
		if prefix, hub := strings.CutSuffix(receiver.Path, "/api/v1/heartbeat"); hub || strings.Trim(prefix, "/") == "" {
			receiver.Path = path.Join("/", prefix, "api/v1/queues")
		}
		switch err := tryGet(ctx, receiver, opts); {
		case errors.Is(err, errNotFound):
			n.problem(false, fmt.Sprintf("heartbeats to %s: %v, so the path and the credentials are unproven", receiver.Host, err),
				"for a hub, correct --heartbeat-url; for another receiver, see whether the agent logs that it accepts heartbeats")
		case err != nil:
			n.problem(true, fmt.Sprintf("heartbeats to %s: %v", receiver.Host, err), "start the receiver, or correct --heartbeat-url, --token-file or the certificates")
		default:
			n.ok("the receiver of heartbeats at %s answers", receiver.Host)
		}
	}
	return nil
}

func (n *Node) checkOTLP(ctx context.Context, source publish.Source, opts publish.OTLPOptions) error {
	exporter, err := publish.NewOTLPExporter(source, opts)
	if err != nil {
		return config.Errorf("%w", err)
	}
	if exporter == nil {
		return nil
	}
	variable := func(name string) string { return strings.TrimSpace(os.Getenv("OTEL_EXPORTER_OTLP_" + name)) }
	receiver, err := url.Parse(cmp.Or(opts.Endpoint, variable("METRICS_ENDPOINT"), variable("ENDPOINT")))
	if err != nil {
		return config.Errorf("the OTLP endpoint is not a URL")
	}
	if err := tryConnect(ctx, receiver); err != nil {
		n.problem(true, fmt.Sprintf("OTLP to %s: %v", receiver.Host, err), "start the receiver, or correct --otlp-endpoint; OTLP over HTTP is usually on port 4318")
	} else {
		n.ok("the OTLP receiver at %s accepts connections", receiver.Host)
	}
	return nil
}
