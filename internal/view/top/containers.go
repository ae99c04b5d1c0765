package top

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

const appNameField = "app-name"

func containerFields() []field {
	figure := figureFields(metric.ContainerCatalogue())
	rate := func(name, title, key, help string) field {
		f := figure(name, title, key, 2).quietBelow(10 << 10)
		f.help, f.rate = help, true
		return f
	}
	return []field{
		textField("name", "The container's name, or its id.", 0, 0),
		textField("runtime", "What started it.", 10, 4),
		textField("queue", "Its YARN queue or Kubernetes namespace.", 20, 5),
		textField(appNameField, "The name of its YARN application or Slurm job.", 20, 6),
		figure("cpu", "CPU%", "cpu_per_core_percent", 0),
		sparklineField(),
		figure("node", "NODE%", "cpu_total_cores_percent", 4),
		figure("yarn", "YARN%", "cpu_yarn_capped_percent", 4),
		figureFields(metric.UsageCatalogue())("vcores", "VCORES", "cpu_vcores", 7),
		figure("reserved-vcores", "VC-RESVD", "allocated_vcores", 7),
		figure("cpu-limit", "CPULIM", "cpu_limit_cores", 2),
		figure("time", "TIME", "cpu_seconds", 9),
		figure("throttled", "THRT%", "cpu_throttled_percent", 2).coloured(5, 25).quietBelow(1),
		figure("pressure", "WAIT%", "cpu_pressure_percent", 3).coloured(20, 50).quietBelow(1),
		figure("memory", "MEM", "memory_footprint_bytes", 0),
		figure("limit", "LIMIT", "memory_limit_bytes", 1),
		figure("memory-percent", "MEM%", "memory_limit_percent", 3).coloured(80, 95),
		figure("reserved", "RESVD", "allocated_memory_bytes", 6),
		figure("memory-pressure", "MWAIT%", "memory_pressure_percent", 5).coloured(1, 10).quietBelow(1),
		figure("oom", "OOM", "oom_kills", 2).coloured(1, 1),
		rate("read", "READ/s", "io_read_bytes", "Bytes read from disks each second, over the last five seconds or so."),
		rate("write", "WRITE/s", "io_write_bytes", "Bytes written to disks each second."),
		figure("io-pressure", "IOWAIT%", "io_pressure_percent", 5).coloured(20, 50).quietBelow(1),
		rate("receive", "RX/s", "network_receive_bytes", "Bytes received each second. One container has them for its network namespace, and none for the host's."),
		rate("transmit", "TX/s", "network_transmit_bytes", "Bytes sent each second."),
		figure("threads", "THREADS", "threads", 8),
		figure("gpu", "GPU%", "gpu_percent", 0),
		figure("gpu-memory", "GPUMEM", "gpu_memory_bytes", 1),
		figure("gpus", "GPU-RESVD", "allocated_gpus", 3),
	}
}

// containerSheet has a row for each container.
func containerSheet(s *metric.Snapshot, rates rates) *sheet {
	out := &sheet{noun: "containers", fields: containerFields(), rows: make([]row, len(s.Containers))}
	if len(s.GPUs) == 0 {
		out.fields = withoutGPUs(out.fields)
	}
	out.fitToYARN(s)
	for i := range s.Containers {
		c := &s.Containers[i]
		figures := rates.inPlaceOfCounters(table.AsShown(c))
		out.rows[i] = row{
			id: "container " + c.ID, container: c, app: appOf(c),
			cells:   cellsOf(out.fields, metric.ContainerCatalogue(), &figures, c.DisplayName(), string(c.Runtime), c.Queue, c.Labels[metric.LabelAppName]),
			matches: func(f table.Filter) bool { return f.MatchesContainer(&c.Identity) },
			details: func(width int) details { return containerDetails(c, width) },
		}
	}
	out.showQueueOfNamesakes()
	return out
}

// showQueueOfNamesakes keeps the queue in view where only that tells two rows apart.
func (s *sheet) showQueueOfNamesakes() {
	queue, queueOf := s.index("queue"), make(map[string]string, len(s.rows))
	for _, r := range s.rows {
		if other, seen := queueOf[r.cells[0].text]; seen && other != r.cells[queue].text {
			s.fields[queue].rank = 1
			return
		}
		queueOf[r.cells[0].text] = r.cells[queue].text
	}
}

// fitToYARN marks YARN's columns where they only repeat others. Where YARN runs
// containers, its share of the node and its allocations take the place of the limits.
func (s *sheet) fitToYARN(snapshot *metric.Snapshot) {
	field := func(name string) *field { return &s.fields[s.index(name)] }
	has := func(is func(*metric.Container) bool) bool {
		return slices.ContainsFunc(snapshot.Containers, func(c metric.Container) bool { return is(&c) })
	}
	field("yarn").repeats = snapshot.Node.Metrics.YARNCPULimitPercent.Or(metric.Of(100)) == metric.Of(100)
	if has(func(c *metric.Container) bool { return c.Runtime == metric.YARN }) {
		field("yarn").rank, field("vcores").rank, field("reserved").rank = 3, 3, 2
		field("node").wideOnly = !field("yarn").repeats
		return
	}
	field("yarn").wideOnly = true
	field("vcores").repeats = !has(func(c *metric.Container) bool { return c.Metrics.AllocatedVCores.Available() })
}

// appOf identifies a container's application. Pods of one name can be in
// several namespaces.
func appOf(c *metric.Container) string {
	if c.App != "" && c.Runtime == metric.Kubernetes {
		return c.Queue + "/" + c.App
	}
	return c.App
}

// byApp returns a sheet in which one row stands for the containers of each
// application. A container of no application keeps its own.
func (s *sheet) byApp() *sheet {
	out := &sheet{noun: "applications and other containers", fields: s.fields}
	members := map[string][]row{}
	for _, r := range s.rows {
		members[r.app] = append(members[r.app], r)
	}
	for _, r := range s.rows {
		if r.app == "" {
			out.rows = append(out.rows, r)
		} else if r.container == members[r.app][0].container {
			out.rows = append(out.rows, s.combine(members[r.app]))
		}
	}
	return out
}

func (s *sheet) combine(members []row) row {
	first := &members[0]
	app := row{id: "app " + first.app, app: first.app, cells: slices.Clone(first.cells)}
	app.cells[0].text = fmt.Sprintf("%s (%d)", first.container.App, len(members))
	app.matches = func(f table.Filter) bool {
		return f.Matches(first.container.App) || slices.ContainsFunc(members, func(m row) bool { return m.matches(f) })
	}
	ids := map[string]bool{}
	for _, m := range members {
		ids[m.container.ID] = true
	}
	// A parent's figures include those of the containers inside it.
	outermost := slices.DeleteFunc(slices.Clone(members), func(m row) bool { return ids[m.container.Parent] })
	for j, f := range s.fields {
		switch f.name {
		case "throttled", "pressure", "memory-percent", "memory-pressure", "io-pressure": // shares of different wholes
			app.cells[j] = worstOf(members, j)
		case "limit":
			app.cells[j] = sumOfLimits(outermost, j, func(owners metric.LimitCgroups) string { return owners.Memory })
		case "cpu-limit":
			app.cells[j] = sumOfLimits(outermost, j, func(owners metric.LimitCgroups) string { return owners.CPU })
		case "receive", "transmit":
			app.cells[j] = sumOfNamespaces(members, j)
		default:
			if f.key != "" {
				app.cells[j] = sumOf(outermost, j)
			}
		}
	}
	return app
}

func worstOf(rows []row, field int) (worst cell) {
	for _, r := range rows {
		v := r.cells[field].value
		worst.value = v.Max(worst.value).Or(v).Or(worst.value)
	}
	return worst
}

func sumOf(rows []row, field int) cell {
	var sum metric.Total
	for _, r := range rows {
		sum.Add(r.cells[field].value)
	}
	return cell{value: sum.Partial(), partial: sum.Missing() > 0}
}

// sumOfLimits counts a limit once, however many of the containers are under it, and
// leaves out one that lies within another's.
func sumOfLimits(rows []row, field int, owner func(metric.LimitCgroups) string) cell {
	var sum metric.Total
	limits := map[string]metric.Value{} // by the cgroup that has each
	for _, r := range rows {
		if cgroup := owner(r.container.LimitCgroups); cgroup == "" {
			sum.Add(r.cells[field].value)
		} else if _, known := limits[cgroup]; !known {
			limits[cgroup] = r.cells[field].value
		}
	}
	for _, cgroup := range slices.Sorted(maps.Keys(limits)) {
		if !hasAncestor(limits, cgroup) {
			sum.Add(limits[cgroup])
		}
	}
	return cell{value: sum.Whole()}
}

func hasAncestor(cgroups map[string]metric.Value, cgroup string) bool {
	for parent := path.Dir(cgroup); parent != cgroup; cgroup, parent = parent, path.Dir(parent) {
		if _, found := cgroups[parent]; found {
			return true
		}
	}
	return false
}

// sumOfNamespaces does not miss the containers whose network namespace another one reports.
func sumOfNamespaces(rows []row, field int) cell {
	reporting := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.cells[field].value == metric.Absent(metric.Unsupported) })
	if len(reporting) == 0 {
		return cell{}
	}
	return sumOf(reporting, field)
}
