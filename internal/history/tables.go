package history

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"
	"unsafe"

	"jiffymon/metric"
)

// This file divides a snapshot into tables. A new figure in a catalogue needs no change here.

// tables has a table's owner before it, since a row is installed in its owner.
var tables = sync.OnceValue(func() []anyTable {
	return []anyTable{nodes(), samplers(), windows(), containers(), disks(), limits(), gpus(), gpuShares(), kills(), endings(), processes()}
})

// valuesOf returns the fields of a struct that holds nothing but figures. Going through
// the catalogue for each would double the cost of recording.
func valuesOf[M any](m *M) []metric.Value {
	return unsafe.Slice((*metric.Value)(unsafe.Pointer(m)), unsafe.Sizeof(*m)/unsafe.Sizeof(metric.Value{}))
}

// follows names the figures that are predicted from others, and for each the leader.
type follows struct{ ratios, offsets map[string]string }

func layoutOf[M any](catalogue metric.Catalogue[M], f follows) layout {
	var leaders, followers []column
	for def := range catalogue.All() {
		var m M
		def.Set(&m, metric.Of(1))
		c := newColumn(def.Key, def.Kind, def.Unit, slices.Index(valuesOf(&m), metric.Of(1)))
		if c.RatioTo, c.OffsetFrom = f.ratios[c.Key], f.offsets[c.Key]; c.RatioTo+c.OffsetFrom == "" {
			leaders = append(leaders, c)
		} else {
			followers = append(followers, c)
		}
	}
	return linked(append(leaders, followers...)...)
}

func linked(columns ...column) layout {
	l := layout{columns: columns}
	if !l.link() {
		panic("history: a figure follows one that is missing, or that follows another")
	}
	return l
}

// single returns the list of a table that has one row.
func single[T any](spare *[]T, row T) []T {
	*spare = append((*spare)[:0], row)
	return *spare
}

// sameLabels is quick for the usual case, in which two snapshots share the map.
func sameLabels(a, b map[string]string) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer() || maps.Equal(a, b)
}

// hidden keeps the member of an embedded struct that has the same name out of its JSON.
type hidden struct{}

func nodes() anyTable {
	type plain metric.Node
	const cpu, containerCPU = "cpu_per_core_percent", "containers_cpu_per_core_percent"
	return &table[metric.Node]{
		name: "node",
		layout: layoutOf(metric.NodeCatalogue(), follows{ratios: map[string]string{
			"cpu_total_cores_percent": cpu, "memory_used_percent": "memory_used_bytes",
			"containers_cpu_total_cores_percent": containerCPU, "containers_cpu_yarn_capped_percent": containerCPU, "containers_cpu_vcores": containerCPU,
		}}),
		list: func(s *metric.Snapshot, spare *[]metric.Node) []metric.Node { return single(spare, s.Node) },
		install: func(s *metric.Snapshot, rows []metric.Node) {
			for i := range rows {
				s.Node = rows[i]
			}
		},
		key:    func(*metric.Node) rowKey { return rowKey{} },
		values: func(n *metric.Node) []metric.Value { return valuesOf(&n.Metrics) },
		facts: func(n *metric.Node) any {
			return &struct {
				*plain
				Windows hidden `json:"windows,omitzero"`
			}{plain: (*plain)(n)}
		},
		sameFacts: func(a, b *metric.Node) bool { return a.Name == b.Name && a.BootID == b.BootID && a.Kernel == b.Kernel },
	}
}

func samplers() anyTable {
	type row struct {
		metric.Sampler
		TickSeconds hidden  `json:"tick_seconds,omitzero"`
		Interval    float64 `json:"interval_seconds"`
		tick        metric.Value
	}
	return &table[row]{
		name: "sampler", layout: linked(newColumn("tick_seconds", metric.Gauge, metric.Seconds, 0)),
		list: func(s *metric.Snapshot, spare *[]row) []row {
			return single(spare, row{Sampler: s.Sampler, Interval: s.IntervalSeconds, tick: metric.Of(s.Sampler.TickSeconds)})
		},
		install: func(s *metric.Snapshot, rows []row) {
			for i := range rows {
				s.Sampler, s.IntervalSeconds = rows[i].Sampler, rows[i].Interval
				s.Sampler.TickSeconds, _ = rows[i].tick.Or(metric.Of(0)).Float()
			}
		},
		key:    func(*row) rowKey { return rowKey{} },
		values: func(r *row) []metric.Value { return valuesOf(&r.tick) },
		facts:  func(r *row) any { return r },
		sameFacts: func(a, b *row) bool {
			return a.Interval == b.Interval && a.MissedTicks == b.MissedTicks && a.StuckReads == b.StuckReads &&
				maps.Equal(a.ReadErrors, b.ReadErrors) && maps.Equal(a.FailingCollectors, b.FailingCollectors)
		},
	}
}

func windows() anyTable {
	type summary struct{ coverage, mean, stdDev, p50, p95, p99, max metric.Value }
	type row struct {
		Seconds int `json:"seconds"`
		figures [2]summary
	}
	store := func(s metric.Summary) summary {
		return summary{metric.Of(s.Coverage), s.Mean, s.StdDev, s.P50, s.P95, s.P99, s.Max}
	}
	load := func(s summary) metric.Summary {
		coverage, _ := s.coverage.Or(metric.Of(0)).Float()
		return metric.Summary{Coverage: coverage, Mean: s.mean, StdDev: s.stdDev, P50: s.p50, P95: s.p95, P99: s.p99, Max: s.max}
	}
	var columns []column
	for _, resource := range []string{"cpu_", "memory_"} {
		for _, name := range []string{"coverage", "mean", "stddev", "p50", "p95", "p99", "max"} {
			c := newColumn(resource+name, metric.Gauge, metric.Percent, len(columns))
			c.merge = keepLast // it is a summary already
			columns = append(columns, c)
		}
	}
	return &table[row]{
		name: "windows", layout: linked(columns...),
		list: func(s *metric.Snapshot, spare *[]row) []row {
			*spare = (*spare)[:0]
			for _, w := range s.Node.Windows {
				*spare = append(*spare, row{w.Seconds, [2]summary{store(w.CPU), store(w.Memory)}})
			}
			return *spare
		},
		install: func(s *metric.Snapshot, rows []row) {
			s.Node.Windows = nil
			for _, r := range rows {
				s.Node.Windows = append(s.Node.Windows, metric.Window{Seconds: r.Seconds, CPU: load(r.figures[0]), Memory: load(r.figures[1])})
			}
		},
		key:       func(r *row) rowKey { return rowKey{number: r.Seconds} },
		values:    func(r *row) []metric.Value { return valuesOf(&r.figures) },
		facts:     func(r *row) any { return r },
		sameFacts: func(a, b *row) bool { return a.Seconds == b.Seconds },
	}
}

func containers() anyTable {
	type plain metric.Container
	const cpu, footprint = "cpu_per_core_percent", "memory_footprint_bytes"
	return &table[metric.Container]{
		name: "containers",
		layout: layoutOf(metric.ContainerCatalogue(), follows{
			ratios: map[string]string{
				"cpu_total_cores_percent": cpu, "cpu_yarn_capped_percent": cpu, "cpu_vcores": cpu, "cpu_limit_percent": cpu, "cpu_allocation_percent": cpu,
				"memory_limit_percent": footprint, "memory_allocation_percent": footprint,
			},
			offsets: map[string]string{
				"cpu_user_seconds": "cpu_seconds", "memory_usage_bytes": footprint, "memory_working_set_bytes": footprint, "memory_rss_bytes": footprint,
			},
		}),
		list: func(s *metric.Snapshot, _ *[]metric.Container) []metric.Container { return s.Containers },
		install: func(s *metric.Snapshot, rows []metric.Container) {
			for i := range rows {
				rows[i].Disks = nil
			}
			if s.Containers = rows; rows == nil {
				s.Containers = []metric.Container{}
			}
		},
		key:    func(c *metric.Container) rowKey { return rowKey{name: c.ID} },
		values: func(c *metric.Container) []metric.Value { return valuesOf(&c.Metrics) },
		facts: func(c *metric.Container) any {
			return &struct {
				*plain
				Disks         hidden     `json:"disks,omitzero"`
				CountersStart *time.Time `json:"counters_start,omitzero"`
			}{plain: (*plain)(c), CountersStart: &c.CountersStart}
		},
		sameFacts: func(a, b *metric.Container) bool {
			return a.ID == b.ID && a.Runtime == b.Runtime && a.Name == b.Name && a.App == b.App && a.Queue == b.Queue && a.User == b.User && a.Workload == b.Workload &&
				a.Parent == b.Parent && a.Parents == b.Parents && a.Cgroup == b.Cgroup && a.PID == b.PID && sameLabels(a.Labels, b.Labels) &&
				a.Source == b.Source && a.LimitCgroups == b.LimitCgroups && a.CPUs == b.CPUs && a.CountersStart.Equal(b.CountersStart)
		},
	}
}

func disks() anyTable {
	type facts struct {
		Container string `json:"container"`
		Device    string `json:"device"`
		Stacked   bool   `json:"stacked,omitempty"`
	}
	type row struct {
		facts
		figures [4]metric.Value
	}
	return &table[row]{
		name: "disks",
		layout: linked(
			newColumn("read_bytes", metric.Counter, metric.Bytes, 0), newColumn("write_bytes", metric.Counter, metric.Bytes, 1),
			newColumn("reads", metric.Counter, metric.Number, 2), newColumn("writes", metric.Counter, metric.Number, 3)),
		list: func(s *metric.Snapshot, spare *[]row) []row {
			*spare = (*spare)[:0]
			for i := range s.Containers {
				for _, d := range s.Containers[i].Disks {
					*spare = append(*spare, row{facts{s.Containers[i].ID, d.Device, d.Stacked}, [...]metric.Value{d.ReadBytes, d.WriteBytes, d.Reads, d.Writes}})
				}
			}
			return *spare
		},
		install: func(s *metric.Snapshot, rows []row) {
			all, at, first := make([]metric.Disk, len(rows)), 0, 0
			for i, r := range rows {
				all[i] = metric.Disk{Device: r.Device, Stacked: r.Stacked, ReadBytes: r.figures[0], WriteBytes: r.figures[1], Reads: r.figures[2], Writes: r.figures[3]}
				for ; at < len(s.Containers) && s.Containers[at].ID != r.Container; at++ { // both lists are in the order of ids
					first = i
				}
				if at < len(s.Containers) {
					s.Containers[at].Disks = all[first : i+1 : i+1]
				}
			}
		},
		key:       func(r *row) rowKey { return rowKey{name: r.Container, part: r.Device} },
		values:    func(r *row) []metric.Value { return r.figures[:] },
		facts:     func(r *row) any { return &r.facts },
		sameFacts: func(a, b *row) bool { return a.facts == b.facts },
	}
}

func limits() anyTable {
	type plain metric.Limit
	return &table[metric.Limit]{
		name: "limits", layout: layoutOf(metric.LimitCatalogue(), follows{}),
		list:      func(s *metric.Snapshot, _ *[]metric.Limit) []metric.Limit { return s.Limits },
		install:   func(s *metric.Snapshot, rows []metric.Limit) { s.Limits = rows },
		key:       func(l *metric.Limit) rowKey { return rowKey{name: l.Cgroup} },
		values:    func(l *metric.Limit) []metric.Value { return valuesOf(&l.Metrics) },
		facts:     func(l *metric.Limit) any { return (*plain)(l) },
		sameFacts: func(a, b *metric.Limit) bool { return a.Cgroup == b.Cgroup },
	}
}

func gpus() anyTable {
	type plain metric.GPU
	return &table[metric.GPU]{
		name: "gpus", layout: layoutOf(metric.GPUCatalogue(), follows{}),
		list: func(s *metric.Snapshot, _ *[]metric.GPU) []metric.GPU { return s.GPUs },
		install: func(s *metric.Snapshot, rows []metric.GPU) {
			for i := range rows {
				rows[i].Containers = nil
			}
			s.GPUs = rows
		},
		key:    func(g *metric.GPU) rowKey { return rowKey{name: string(g.Vendor), number: g.Index, part: g.ID} },
		values: func(g *metric.GPU) []metric.Value { return valuesOf(&g.Metrics) },
		facts: func(g *metric.GPU) any {
			return &struct {
				*plain
				Containers hidden `json:"containers,omitzero"`
			}{plain: (*plain)(g)}
		},
		sameFacts: func(a, b *metric.GPU) bool {
			return a.ID == b.ID && a.Vendor == b.Vendor && a.Index == b.Index && a.Device == b.Device && a.PCI == b.PCI &&
				a.Model == b.Model && a.Driver == b.Driver && a.MIG == b.MIG
		},
	}
}

func gpuShares() anyTable {
	type facts struct {
		GPU       string `json:"gpu"`
		Container string `json:"container"`
	}
	type row struct {
		facts
		figures [2]metric.Value
	}
	return &table[row]{
		name:   "gpu_containers",
		layout: linked(newColumn("gpu_percent", metric.Gauge, metric.Percent, 0), newColumn("gpu_memory_bytes", metric.Gauge, metric.Bytes, 1)),
		list: func(s *metric.Snapshot, spare *[]row) []row {
			*spare = (*spare)[:0]
			for i := range s.GPUs {
				for _, share := range s.GPUs[i].Containers {
					*spare = append(*spare, row{facts{s.GPUs[i].ID, share.ID}, [...]metric.Value{share.Percent, share.MemoryBytes}})
				}
			}
			return *spare
		},
		install: func(s *metric.Snapshot, rows []row) {
			for _, r := range rows {
				if at := slices.IndexFunc(s.GPUs, func(g metric.GPU) bool { return g.ID == r.GPU }); at >= 0 {
					s.GPUs[at].Containers = append(s.GPUs[at].Containers, metric.GPUShare{ID: r.Container, Percent: r.figures[0], MemoryBytes: r.figures[1]})
				}
			}
		},
		key:       func(r *row) rowKey { return rowKey{name: r.GPU, part: r.Container} },
		values:    func(r *row) []metric.Value { return r.figures[:] },
		facts:     func(r *row) any { return &r.facts },
		sameFacts: func(a, b *row) bool { return a.facts == b.facts },
	}
}

func kills() anyTable {
	return &table[metric.OOMKill]{
		name:      "recent_oom_kills",
		list:      func(s *metric.Snapshot, _ *[]metric.OOMKill) []metric.OOMKill { return s.OOMKills },
		install:   func(s *metric.Snapshot, rows []metric.OOMKill) { s.OOMKills = rows },
		key:       func(k *metric.OOMKill) rowKey { return rowKey{name: k.ID} },
		values:    func(*metric.OOMKill) []metric.Value { return nil },
		facts:     func(k *metric.OOMKill) any { return k },
		sameFacts: func(a, b *metric.OOMKill) bool { return *a == *b },
	}
}

func endings() anyTable {
	return &table[metric.Ending]{
		name:      "ended",
		list:      func(s *metric.Snapshot, _ *[]metric.Ending) []metric.Ending { return s.Ended },
		install:   func(s *metric.Snapshot, rows []metric.Ending) { s.Ended = rows },
		key:       func(e *metric.Ending) rowKey { return rowKey{name: e.ID} },
		values:    func(*metric.Ending) []metric.Value { return nil },
		facts:     func(e *metric.Ending) any { return e },
		sameFacts: func(a, b *metric.Ending) bool { return *a == *b },
	}
}

func processes() anyTable {
	type facts struct {
		Container string `json:"container"`
		PID       int    `json:"pid"`
		Name      string `json:"name"`
	}
	type row struct {
		facts
		figures [3]metric.Value
	}
	return &table[row]{
		name: "busiest_processes",
		layout: linked(newColumn("cpu_per_core_percent", metric.Gauge, metric.Percent, 0), newColumn("memory_rss_bytes", metric.Gauge, metric.Bytes, 1),
			newColumn("io_bytes_per_second", metric.Gauge, metric.Bytes, 2)),
		list: func(s *metric.Snapshot, spare *[]row) []row {
			*spare = (*spare)[:0]
			for _, p := range s.Processes {
				*spare = append(*spare, row{facts{p.Container, p.PID, p.Name}, [...]metric.Value{p.CPUPercent, p.RSSBytes, p.IORate}})
			}
			return *spare
		},
		install: func(s *metric.Snapshot, rows []row) {
			s.Processes = nil
			for _, r := range rows {
				s.Processes = append(s.Processes, metric.BusyProcess{Container: r.Container, PID: r.PID, Name: r.Name, CPUPercent: r.figures[0], RSSBytes: r.figures[1], IORate: r.figures[2]})
			}
			slices.SortStableFunc(s.Processes, func(a, b metric.BusyProcess) int {
				x, _ := a.CPUPercent.Float()
				y, _ := b.CPUPercent.Float()
				return cmp.Compare(y, x)
			})
		},
		key:       func(r *row) rowKey { return rowKey{name: r.Container, number: r.PID} },
		values:    func(r *row) []metric.Value { return r.figures[:] },
		facts:     func(r *row) any { return &r.facts },
		sameFacts: func(a, b *row) bool { return a.facts == b.facts },
	}
}

// unknown reads and discards a table of a later release.
func unknown() anyTable {
	return &table[struct{}]{
		install: func(*metric.Snapshot, []struct{}) {},
		values:  func(*struct{}) []metric.Value { return nil },
		facts:   func(row *struct{}) any { return row },
	}
}
