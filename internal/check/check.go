// Package check says what can and cannot be measured on a node, why, and what
// to do about it. It samples the node and tries the configured servers, but
// writes nothing and sends no figures.
package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"jiffymon/internal/agent"
	"jiffymon/metric"
)

// ErrFailed says that the report lists something that is configured and cannot work.
var ErrFailed = errors.New("the check failed")

// Run checks what an agent with these settings could do, and writes the report
// to w. A setting that would keep the agent from starting is an error, and not
// a finding.
func Run(ctx context.Context, env *agent.Env, settings agent.Settings, w io.Writer) error {
	settings.Sampling.Monitor.Interval = min(settings.Sampling.Monitor.Interval, time.Second)
	return agent.Sample(ctx, env, settings.Sampling, func(ctx context.Context, sampler *agent.Sampler) error {
		for snapshot := range sampler.Snapshots {
			if snapshot.Seq > 1 { // the baseline has no rates
				return checkAll(ctx, env, &settings, sampler, snapshot, w)
			}
		}
		return agent.ErrInterrupted
	})
}

// checkAll writes the report before the sampler stops, which a hung read can delay.
func checkAll(ctx context.Context, env *agent.Env, settings *agent.Settings, sampler *agent.Sampler, snapshot *metric.Snapshot, w io.Writer) error {
	n, err := Open(Facts{
		Options: sampler.Settings.Monitor, Globs: sampler.Settings.Discovery.Globs, Given: env.Given,
		YARN: sampler.YARN.Status().Configured, Snapshot: snapshot, ExitAccounting: sampler.Monitor.ExitAccounting(),
	})
	if err != nil {
		return err
	}
	n.checkKernel()
	n.checkEBPF(sampler.EBPF, sampler.EBPFErr)
	n.checkContainers()
	n.checkGPUs(sampler.GPUs.Fault(), slices.Contains(settings.Sampling.GPUs.Vendors, metric.NVIDIA))
	n.checkNames(ctx, sampler)
	n.checkYARN(sampler)
	if err := n.checkOutputs(ctx, env, settings, sampler); err != nil {
		return err
	}
	n.checkFigures()
	if ctx.Err() != nil {
		return agent.ErrInterrupted
	}
	if _, err := io.WriteString(w, n.String()); err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	if n.failures > 0 {
		return ErrFailed
	}
	return nil
}

func (n *Node) checkNames(ctx context.Context, sampler *agent.Sampler) {
	n.section("Names")
	for _, source := range sampler.NameSources {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		if err := source.Check(ctx); err != nil {
			n.problem(source.Asked, fmt.Sprintf("no names from the %s: %v", source, err), "let this user reach and read it; figures do not depend on it")
		} else if source.Asked {
			n.ok("names come from the %s", source)
		}
		cancel()
	}
}

func (n *Node) checkYARN(sampler *agent.Sampler) {
	n.section("YARN")
	status := sampler.YARN.Status()
	if !status.Configured {
		n.ok("not configured: YARN's share is taken as the whole node, and vcores as logical CPUs (see --yarn-conf)")
		return
	}
	for _, setting := range sampler.YARN.Settings() {
		n.ok("%s = %s (%s)", setting.Name, setting.Value, setting.Origin)
	}
	// Hadoop's files are on many machines that run no NodeManager.
	asked := n.Given("yarn-conf")
	if status.PIDFileErr != nil {
		n.problem(asked || n.Given("yarn-local-dir"), "pid files: "+status.PIDFileErr.Error(), "")
	} else if status.PIDFiles > 0 {
		n.ok("containers found by their pid files: %d", status.PIDFiles)
	}
	const fix = "start it, or correct --yarn-url; --yarn-url none does without allocations"
	switch asked = asked || n.Given("yarn-url"); {
	case status.RESTErr != nil:
		n.problem(asked, fmt.Sprintf("the NodeManager at %s: %v", status.URL, status.RESTErr), fix)
	case status.RESTAnswered:
		n.ok("the NodeManager answers at %s", status.URL)
	case status.URL != "" && sampler.Settings.Discovers(metric.YARN):
		n.problem(asked, "the NodeManager at "+status.URL+" has not answered in time", fix)
	}
}
