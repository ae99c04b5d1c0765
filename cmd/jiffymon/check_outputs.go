package main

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

	"jiffymon/internal/check"
	"jiffymon/internal/config"
	"jiffymon/internal/credential"
	"jiffymon/publish"
)

// checkOutputs tries what the agent would write and push to. A setting that
// would keep the agent from starting is an error, as it is there.
func (c *checkCommand) checkOutputs(ctx context.Context, s *check.Section) (err error) {
	if err := c.access.open(c.app, "api-token-file", c.access.tokenFile); err != nil {
		return err
	}
	for _, part := range c.parts {
		switch p := part.(type) {
		case *ledgerPart:
			checkDirectory(s, "state-dir", p.opts.Dir)
		case *handoverPart:
			if p.path != "" {
				checkDirectory(s, "yarn-handover", filepath.Dir(p.path))
			}
		case *heartbeatPart:
			err = c.checkHeartbeats(ctx, s, p)
		case *otlpPart:
			err = c.checkOTLP(ctx, s, p)
		case *webConfigPart:
			if err = p.start(&c.agent); err == nil && p.file != "" { // it only validates the file
				s.OK("--web-config-file %s is valid", p.file)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkDirectory(s *check.Section, flag, dir string) {
	if dir == "" {
		return
	}
	if err := check.Writable(dir); err != nil {
		s.Problem(true, fmt.Sprintf("--%s: %v", flag, err), "give the agent's user a directory of its own there")
	} else {
		s.OK("--%s: this user can write in %s", flag, dir)
	}
}

func (c *checkCommand) checkHeartbeats(ctx context.Context, s *check.Section, p *heartbeatPart) error {
	if len(p.opts.URLs) == 0 {
		return nil
	}
	token := ""
	if p.tokenFile != "" {
		tokens, err := credential.Tokens(p.tokenFile, c.log)
		if err != nil {
			return c.settings.Invalid("token-file", "%w", err)
		}
		token = tokens.Get()[0]
	}
	if err := p.secure(c.app); err != nil {
		return err
	}
	var secure *tls.Config
	if p.opts.TLS != nil {
		secure = p.opts.TLS()
	}
	for _, text := range p.opts.URLs {
		receiver, err := url.Parse(text)
		if err != nil {
			return c.settings.Invalid("heartbeat-url", "want a URL")
		}
		// A hub looks at the credentials of a GET only on a route that has one.
		if prefix, hub := strings.CutSuffix(receiver.Path, "/api/v1/heartbeat"); hub || strings.Trim(prefix, "/") == "" {
			receiver.Path = path.Join("/", prefix, "api/v1/queues")
		}
		switch err := check.Knock(ctx, receiver, token, secure); {
		case errors.Is(err, check.ErrNotFound):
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

func (c *checkCommand) checkOTLP(ctx context.Context, s *check.Section, p *otlpPart) error {
	exporter, err := publish.NewOTLPExporter(c.sampler, p.opts)
	if err != nil {
		return config.Errorf("%w", err)
	}
	if exporter == nil {
		return nil
	}
	variable := func(name string) string { return strings.TrimSpace(os.Getenv("OTEL_EXPORTER_OTLP_" + name)) }
	receiver, err := url.Parse(cmp.Or(p.opts.Endpoint, variable("METRICS_ENDPOINT"), variable("ENDPOINT")))
	if err != nil {
		return c.settings.Invalid("otlp-endpoint", "want a URL")
	}
	if err := check.Connect(ctx, receiver); err != nil {
		s.Problem(true, fmt.Sprintf("OTLP to %s: %v", receiver.Host, err), "start the receiver, or correct --otlp-endpoint; OTLP over HTTP is usually on port 4318")
	} else {
		s.OK("the OTLP receiver at %s accepts connections", receiver.Host)
	}
	return nil
}
