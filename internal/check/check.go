// Package check says what can and cannot be measured on a node, why, and what
// to do about it. It samples the node and tries the configured servers, but
// writes nothing and sends no figures.
package check

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"jiffymon/internal/agent"
	"jiffymon/metric"
)

type checker struct {
	env      *agent.Env
	settings agent.Settings
	sampler  *agent.Sampler
	report   Report
}

// Run checks what an agent with these settings could do, and writes the report
// to w. It returns the number of configured things that cannot work. A setting
// that would keep the agent from starting is an error, and not a finding.
func Run(ctx context.Context, env *agent.Env, settings agent.Settings, w io.Writer) (failures int, err error) {
	c := &checker{env: env, settings: settings}
	settings.Sampling.Monitor.Interval = min(settings.Sampling.Monitor.Interval, time.Second)
	err = agent.Sample(ctx, env, settings.Sampling, func(ctx context.Context, sampler *agent.Sampler) error {
		c.sampler = sampler
		for snapshot := range sampler.Snapshots {
			if snapshot.Seq == 1 {
				continue // the baseline has no rates
			}
			if err := c.checkAll(ctx, snapshot); err != nil {
				return err
			}
			// Write before the sampler stops, which a hung read can delay.
			if err := c.report.Write(w); err != nil {
				return fmt.Errorf("write the report: %w", err)
			}
			failures = c.report.Failures()
			return nil
		}
		return agent.ErrInterrupted
	})
	return failures, err
}

func (c *checker) checkAll(ctx context.Context, snapshot *metric.Snapshot) error {
	node, err := Open(Facts{
		Options: c.sampler.Settings.Monitor, Globs: c.sampler.Settings.Discovery.Globs, Given: c.env.Given,
		YARN: c.sampler.YARN.Status().Configured, Snapshot: snapshot, ExitAccounting: c.sampler.Monitor.ExitAccounting(),
	})
	if err != nil {
		return err
	}
	node.Kernel(c.report.Section("Node"))
	node.Containers(c.report.Section("Containers"))
	c.checkNames(ctx, c.report.Section("Names"))
	c.checkYARN(c.report.Section("YARN"))
	if err := c.checkOutputs(ctx, c.report.Section("Outputs")); err != nil {
		return err
	}
	node.Gaps(c.report.Section("Unavailable figures"))
	if ctx.Err() != nil {
		return agent.ErrInterrupted
	}
	return nil
}

func (c *checker) checkNames(ctx context.Context, s *Section) {
	for _, source := range c.sampler.NameSources {
		// The kubelet's log links are the only source that is on by default.
		asked := c.env.Given("kubernetes-log-dir") || !strings.HasPrefix(source.String(), "log links")
		ctx, cancel := context.WithTimeout(ctx, timeout)
		if err := source.Check(ctx); err != nil {
			s.Problem(asked, fmt.Sprintf("no names from the %s: %v", source, err), "let this user reach and read it; figures do not depend on it")
		} else if asked {
			s.OK("names come from the %s", source)
		}
		cancel()
	}
}

func (c *checker) checkYARN(s *Section) {
	node := c.sampler.YARN
	status := node.Status()
	if !status.Configured {
		s.OK("not configured: YARN's share is taken as the whole node, and vcores as logical CPUs (see --yarn-conf)")
		return
	}
	for _, setting := range node.Settings() {
		s.OK("%s = %s (%s)", setting.Name, setting.Value, setting.Origin)
	}
	// Hadoop's files are on many machines that run no NodeManager.
	asked := c.env.Given("yarn-conf")
	if status.PIDFileErr != nil {
		s.Problem(asked || c.env.Given("yarn-local-dir"), "pid files: "+status.PIDFileErr.Error(), "")
	} else if status.PIDFiles > 0 {
		s.OK("containers found by their pid files: %d", status.PIDFiles)
	}
	const fix = "start it, or correct --yarn-url; --yarn-url none does without allocations"
	switch asked = asked || c.env.Given("yarn-url"); {
	case status.RESTErr != nil:
		s.Problem(asked, fmt.Sprintf("the NodeManager at %s: %v", status.URL, status.RESTErr), fix)
	case status.RESTAnswered:
		s.OK("the NodeManager answers at %s", status.URL)
	case status.URL != "" && c.sampler.Settings.Discovers(metric.YARN):
		s.Problem(asked, "the NodeManager at "+status.URL+" has not answered in time", fix)
	}
}
