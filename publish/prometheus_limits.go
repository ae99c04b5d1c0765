package publish

import (
	dto "github.com/prometheus/client_model/go"

	"jiffymon/metric"
)

// writeLimits writes which cgroup's limit binds each container, and each shared limit
// once. A limit's figure is written if the container figure with its key is selected.
func writeLimits(w *familyWriter, s *metric.Snapshot, figures selection) {
	w.begin("jiffymon_container_limit_info", "The cgroup that holds a container's binding limit on a resource. Always 1.", metric.Gauge)
	for i := range s.Containers {
		c := &s.Containers[i]
		for _, l := range [...]struct{ resource, cgroup string }{
			{"cpu", c.LimitCgroups.CPU}, {"memory", c.LimitCgroups.Memory}, {"pids", c.LimitCgroups.PIDs},
		} {
			if l.cgroup != "" {
				w.add(metric.Of(1), labelPairs("id", c.ID, "runtime", string(c.Runtime), "resource", l.resource, "cgroup", l.cgroup))
			}
		}
	}

	labels := make([][]*dto.LabelPair, len(s.Limits))
	for i := range s.Limits {
		labels[i] = labelPairs("cgroup", s.Limits[i].Cgroup)
	}
	for d := range metric.LimitCatalogue().All() {
		if !selected(d.Key, figures.globs) {
			continue
		}
		w.begin(seriesName("limit", &d), d.Help, d.Kind)
		for i := range s.Limits {
			w.add(d.Get(&s.Limits[i].Metrics), labels[i])
		}
	}
}

func writeOOMKills(w *familyWriter, kills []metric.OOMKill) {
	w.begin("jiffymon_oom_kill_time_seconds",
		"When a container last lost a process for lack of memory. It stays for 15 minutes, even if the container ends.", metric.Gauge)
	for _, k := range kills {
		w.add(metric.Of(k.Time.Unix()), labelPairs("id", k.ID, "runtime", string(k.Runtime), "name", k.Name, "app", k.App, "queue", k.Queue))
	}
}
