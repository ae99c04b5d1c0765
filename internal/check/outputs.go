package check

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"jiffymon/internal/config"
	"jiffymon/publish"
)

// checkOutputs tries what the agent would write and push to.
func (c *checker) checkOutputs(ctx context.Context, s *Section) error {
	if _, _, err := c.settings.Access(c.env); err != nil {
		return err
	}
	checkDirectory(s, "state-dir", c.settings.Ledger.Dir)
	if file := c.settings.Handover; file != "" {
		checkDirectory(s, "yarn-handover", filepath.Dir(file))
	}
	if err := c.checkHeartbeats(ctx, s); err != nil {
		return err
	}
	if err := c.checkOTLP(ctx, s); err != nil {
		return err
	}
	if file := c.settings.WebConfigFile; file != "" {
		s.OK("--web-config-file %s is valid", file)
	}
	return nil
}

func checkDirectory(s *Section, flag, dir string) {
	if dir == "" {
		return
	}
	if err := checkWritable(dir); err != nil {
		s.Problem(true, fmt.Sprintf("--%s: %v", flag, err), "give the agent's user a directory of its own there")
	} else {
		s.OK("--%s: this user can write in %s", flag, dir)
	}
}

func (c *checker) checkHeartbeats(ctx context.Context, s *Section) error {
	if len(c.settings.Heartbeat.URLs) == 0 {
		return nil
	}
	opts, err := c.settings.HeartbeatOptions(c.env)
	if err != nil {
		return err
	}
	token := ""
	if opts.Token != nil {
		token = opts.Token()
	}
	var secure *tls.Config
	if opts.TLS != nil {
		secure = opts.TLS()
	}
	for _, text := range opts.URLs {
		receiver, err := url.Parse(text)
		if err != nil {
			return c.env.Invalid("heartbeat-url", "want a URL")
		}
		// A hub checks credentials only on a route that exists for GET, so ask for such a route.
		if prefix, hub := strings.CutSuffix(receiver.Path, "/api/v1/heartbeat"); hub || strings.Trim(prefix, "/") == "" {
			receiver.Path = path.Join("/", prefix, "api/v1/queues")
		}
		switch err := tryGet(ctx, receiver, token, secure); {
		case errors.Is(err, errNotFound):
			s.Problem(false, fmt.Sprintf("heartbeats to %s: %v, so the path and the credentials are unproven", receiver.Host, err),
				"for a hub, correct --heartbeat-url; for another receiver, see whether the agent logs that it accepts heartbeats")
		case err != nil:
			s.Problem(true, fmt.Sprintf("heartbeats to %s: %v", receiver.Host, err), "start the receiver, or correct --heartbeat-url, --token-file or the certificates")
		default:
			s.OK("the receiver of heartbeats at %s answers", receiver.Host)
		}
	}
	return nil
}

func (c *checker) checkOTLP(ctx context.Context, s *Section) error {
	exporter, err := publish.NewOTLPExporter(c.sampler.Monitor, c.settings.OTLP)
	if err != nil {
		return config.Errorf("%w", err)
	}
	if exporter == nil {
		return nil
	}
	variable := func(name string) string { return strings.TrimSpace(os.Getenv("OTEL_EXPORTER_OTLP_" + name)) }
	receiver, err := url.Parse(cmp.Or(c.settings.OTLP.Endpoint, variable("METRICS_ENDPOINT"), variable("ENDPOINT")))
	if err != nil {
		return c.env.Invalid("otlp-endpoint", "want a URL")
	}
	if err := tryConnect(ctx, receiver); err != nil {
		s.Problem(true, fmt.Sprintf("OTLP to %s: %v", receiver.Host, err), "start the receiver, or correct --otlp-endpoint; OTLP over HTTP is usually on port 4318")
	} else {
		s.OK("the OTLP receiver at %s accepts connections", receiver.Host)
	}
	return nil
}
