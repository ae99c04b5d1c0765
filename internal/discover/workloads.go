package discover

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"jiffymon/internal/workload"
	"jiffymon/metric"
	"jiffymon/monitor"
)

// A WorkloadRule names the workload of the containers that match a pattern. It does
// for any container what the label [metric.LabelWorkload] does for those that can have one.
type WorkloadRule struct {
	Name    string
	Pattern Pattern
}

// ParseWorkloadRule reads NAME:PATTERN.
func ParseWorkloadRule(text string) (rule WorkloadRule, err error) {
	name, pattern, _ := strings.Cut(text, ":")
	if rule.Name = metric.Clean(strings.TrimSpace(name)); rule.Name == "" || pattern == "" {
		return rule, errors.New("it lacks the name or the pattern")
	}
	rule.Pattern, err = ParsePattern(pattern)
	return rule, err
}

func (r WorkloadRule) String() string { return r.Name + ":" + r.Pattern.String() }

// workloadRules is the [monitor.Lookup] that comes after all others, since it needs their answers.
type workloadRules []WorkloadRule

func (rules workloadRules) partsOf(t *monitor.Target) workload.Parts {
	id := t.Identity
	id.Cgroup = t.CgroupPath
	if i := slices.IndexFunc(rules, func(r WorkloadRule) bool { return r.Pattern.Matches(&id) }); i >= 0 {
		id.Label(metric.LabelWorkload, rules[i].Name)
	}
	return workload.PartsOf(&id)
}

func (rules workloadRules) Complete(t *monitor.Target) bool {
	t.Workload = cmp.Or(rules.partsOf(t).Name(), t.Workload)
	return true
}

// nameWorkloads sets the workload of each target, and sees to those whose names are still to come.
func (d *Discoverer) nameWorkloads(targets []monitor.Target) {
	if d.workloads == nil || len(d.workloads) > 2*len(targets)+100 {
		d.workloads = map[workload.Parts]string{}
	}
	rules := workloadRules(d.opts.Workloads)
	for i := range targets {
		t := &targets[i]
		parts := rules.partsOf(t)
		name, known := d.workloads[parts]
		if !known {
			name = parts.Name()
			d.workloads[parts] = name
		}
		t.Workload = name
		if len(t.Pending) > 0 {
			t.Pending = append(slices.Clip(t.Pending), rules)
		}
	}
}
