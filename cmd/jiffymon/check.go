package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"jiffymon/internal/agent"
	"jiffymon/internal/check"
)

func newCheckCommand(app *app) *cobra.Command {
	var settings agent.Settings
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Say what can and cannot be measured here, and the fix",
		Long: `Check samples the node once and tries each endpoint that is configured. It starts
with what needs action, lists every figure that is unavailable with its cause and
the fix, and exits 1 if something that was configured cannot work.

It takes every setting of the agent. Run it with the agent's settings and as the
agent's user. It writes nothing and sends no figures, so the agent can run on.`,
		Example: `  jiffymon check
  jiffymon check --config /etc/jiffymon/jiffymon.yaml`,
		Args: noArguments,
		RunE: untilSignal(func(ctx context.Context, _ []string) error {
			err := check.Run(ctx, &app.Env, settings, app.stdout)
			if errors.Is(err, check.ErrFailed) {
				return exitStatusError(exitFailed)
			}
			return err
		}),
	}
	declareAgent(cmd.Flags(), &settings)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = true }) // the agent's help lists them
	declareSampling(cmd.Flags(), &settings.Sampling)
	return cmd
}
