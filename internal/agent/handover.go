package agent

import (
	"context"
	"time"

	"jiffymon/metric"
	"jiffymon/publish"
)

// maxHandoverInterval keeps the file fresh enough for the plug-in, which takes
// no figure older than 30 seconds.
const maxHandoverInterval = 10 * time.Second

// startHandover feeds the NodeManager plug-in.
func (a *agent) startHandover() error {
	switch {
	case a.Handover == "":
		return nil
	case !a.Sampling.Discovers(metric.YARN):
		return a.env.Invalid("yarn-handover", "it needs yarn in --discover")
	case a.Sampling.Monitor.Interval > maxHandoverInterval:
		return a.env.Invalid("yarn-handover", "it needs an --interval of %v or less", maxHandoverInterval)
	}
	handover, err := publish.NewHandover(a.Handover, a.env.Log)
	if err != nil {
		return a.env.Invalid("yarn-handover", "%w", err)
	}
	if !a.sampler.YARN.Status().Configured {
		a.env.Log.Warn("there is nothing to hand over without the NodeManager's pid files; set --yarn-conf")
	}
	snapshots := a.sampler.Monitor.Subscribe()
	a.group.Go(func(ctx context.Context) { handover.Run(ctx, snapshots) })
	return nil
}
