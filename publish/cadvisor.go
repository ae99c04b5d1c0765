package publish

import (
	"strings"

	dto "github.com/prometheus/client_model/go"

	"jiffymon/metric"
)

var cadvisorMachine = []struct{ key, name string }{
	{"cpu_logical_cores", "machine_cpu_cores"},
	{"cpu_physical_cores", "machine_cpu_physical_cores"},
	{"memory_total_bytes", "machine_memory_bytes"},
}

// cadvisorNames pairs container figures with cAdvisor's series of the same
// meaning and unit.
var cadvisorNames = []struct{ key, name string }{
	{"cpu_seconds", cadvisorCPUUsage},
	{"cpu_user_seconds", "container_cpu_user_seconds_total"},
	{"cpu_system_seconds", "container_cpu_system_seconds_total"},
	{"cpu_periods", "container_cpu_cfs_periods_total"},
	{"cpu_throttled_periods", "container_cpu_cfs_throttled_periods_total"},
	{"cpu_throttled_seconds", "container_cpu_cfs_throttled_seconds_total"},
	{"memory_usage_bytes", "container_memory_usage_bytes"},
	{"memory_working_set_bytes", "container_memory_working_set_bytes"},
	{"memory_rss_bytes", "container_memory_rss"},
	{"memory_cache_bytes", "container_memory_cache"},
	{"memory_swap_bytes", "container_memory_swap"},
	{"memory_peak_bytes", "container_memory_max_usage_bytes"},
	{"memory_own_limit_bytes", "container_spec_memory_limit_bytes"}, // an ancestor's limit would count twice in a sum
	{"memory_limit_hits", "container_memory_failcnt"},
	{"oom_kills", "container_oom_events_total"},
	{"processes", "container_processes"},
	{"threads", "container_threads"},
	{"start_time_seconds", "container_start_time_seconds"},
	{"cpu_pressure_some_seconds", "container_pressure_cpu_waiting_seconds_total"},
	{"cpu_pressure_full_seconds", "container_pressure_cpu_stalled_seconds_total"},
	{"memory_pressure_some_seconds", "container_pressure_memory_waiting_seconds_total"},
	{"memory_pressure_full_seconds", "container_pressure_memory_stalled_seconds_total"},
	{"io_pressure_some_seconds", "container_pressure_io_waiting_seconds_total"},
	{"io_pressure_full_seconds", "container_pressure_io_stalled_seconds_total"},
	{"network_receive_bytes", "container_network_receive_bytes_total"},
	{"network_receive_packets", "container_network_receive_packets_total"},
	{"network_receive_drops", "container_network_receive_packets_dropped_total"},
	{"network_transmit_bytes", "container_network_transmit_bytes_total"},
	{"network_transmit_packets", "container_network_transmit_packets_total"},
	{"network_transmit_drops", "container_network_transmit_packets_dropped_total"},
}

const cadvisorCPUUsage = "container_cpu_usage_seconds_total"

func microseconds(seconds metric.Value) metric.Value { return rounded(seconds.Mul(metric.Of(1e6))) }

func rounded(v metric.Value) metric.Value { return v.Add(metric.Of(0.5)).Floor() }

// sharesOf maps the weights, 1 to 10,000, onto the shares, 2 to 262,144, in a
// straight line as cAdvisor does.
func sharesOf(weight metric.Value) metric.Value {
	return weight.Sub(metric.Of(1)).Mul(metric.Of(262_142)).Div(metric.Of(9_999)).Floor().Add(metric.Of(2))
}

func writeCAdvisor(w *familyWriter, s *metric.Snapshot, figures selection) {
	for _, row := range cadvisorMachine {
		if d, ok := metric.NodeCatalogue().Lookup(row.key); ok && selected(d.Key, figures.globs) {
			w.single(row.name, d.Help, d.Kind, d.Get(&s.Node.Metrics), "node", s.Node.Name)
		}
	}

	containers := cadvisorContainers(s)
	for _, row := range cadvisorNames {
		if d, ok := metric.ContainerCatalogue().Lookup(row.key); ok && selected(d.Key, figures.globs) {
			var extra []*dto.LabelPair
			if row.name == cadvisorCPUUsage {
				extra = labelPairs("cpu", "total")
			}
			w.begin(row.name, d.Help, d.Kind)
			for _, c := range containers {
				w.add(d.Get(&c.Metrics), c.labelsWith(extra))
			}
		}
	}

	// The other series differ from the figure that selects them in unit or meaning.
	gauge := func(key, name, help string, value func(*metric.ContainerMetrics) metric.Value) {
		if selected(key, figures.globs) {
			w.begin(name, help, metric.Gauge)
			for _, c := range containers {
				w.add(value(&c.Metrics), c.labels)
			}
		}
	}
	gauge("cpu_quota_seconds", "container_spec_cpu_quota", "CPU time that the container's own quota allows in each period, in microseconds.",
		func(m *metric.ContainerMetrics) metric.Value { return microseconds(m.CPUQuotaSeconds) })
	gauge("cpu_period_seconds", "container_spec_cpu_period", "Length of the period of the container's own quota, in microseconds.",
		func(m *metric.ContainerMetrics) metric.Value { return microseconds(m.CPUPeriodSeconds) })
	gauge("cpu_shares", "container_spec_cpu_shares", "CPU shares, or the CPU weight of cgroup v2 on their scale.",
		func(m *metric.ContainerMetrics) metric.Value { return m.CPUShares.Or(sharesOf(m.CPUWeight)) })
	gauge("start_time_seconds", "container_last_seen", "When the container was last sampled, in Unix seconds.",
		func(m *metric.ContainerMetrics) metric.Value {
			if m.CPUSeconds == metric.Absent(metric.Gone) {
				return m.CPUSeconds
			}
			return metric.Of(s.Time.Unix())
		})

	if selected("io_read_bytes", figures.globs) {
		writeDisks(w, containers, "reads_bytes", "Bytes read from a block device.", func(d metric.Disk) metric.Value { return d.ReadBytes })
		writeDisks(w, containers, "reads", "Reads from a block device.", func(d metric.Disk) metric.Value { return d.Reads })
	}
	if selected("io_write_bytes", figures.globs) {
		writeDisks(w, containers, "writes_bytes", "Bytes written to a block device.", func(d metric.Disk) metric.Value { return d.WriteBytes })
		writeDisks(w, containers, "writes", "Writes to a block device.", func(d metric.Disk) metric.Value { return d.Writes })
	}
}

func writeDisks(w *familyWriter, containers []cadvisorContainer, name, help string, value func(metric.Disk) metric.Value) {
	w.begin("container_fs_"+name+"_total", help, metric.Counter)
	for _, c := range containers {
		for _, disk := range c.Disks {
			if !disk.Stacked { // dashboards sum over devices
				w.add(value(disk), c.labelsWith(labelPairs("device", devicePath(disk.Device))))
			}
		}
	}
}

func devicePath(device string) string {
	if strings.Contains(device, ":") { // major:minor, because the name is unknown
		return device
	}
	return "/dev/" + device
}
