package main

import (
	"github.com/spf13/pflag"

	"jiffymon/internal/budget"
)

// budgetPart fits the agent into the memory limit of its unit or pod.
type budgetPart struct{}

func (budgetPart) declare(*pflag.FlagSet) {}

func (budgetPart) prepare(a *agent) error {
	b, limited := budget.Own()
	if !limited {
		return nil
	}
	a.budget, a.sampling.monitor.MaxContainers = b, b.Containers
	a.log.Debug("fitting into the memory limit", "bytes", b.Limit, "containers", b.Containers, "files", b.Files)
	return b.Apply()
}

func (budgetPart) start(*agent) error { return nil }
