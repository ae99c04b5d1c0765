package publish

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"jiffymon/metric"
)

// An instrumentKind is how OpenTelemetry types a metric.
type instrumentKind uint8

const (
	gauge instrumentKind = iota
	counter
	upDownCounter
)

// A getter returns the value of a point. A getter of the node ignores the container.
type getter func(*metric.Container, *metric.Snapshot) metric.Value

// A convention gives a figure its name in OpenTelemetry's semantic conventions.
type convention struct {
	key        string // the figure, which must be selected
	name, unit string
	kind       instrumentKind
	attribute  string // "key=value", if the points have one
	// With derive, the convention is a metric of its own beside the figure.
	// Without, it replaces the figure's name.
	derive getter
	help   string // if set, replaces the figure's help
}

var nodeConventions = []convention{
	{key: "cpu_logical_cores", name: "system.cpu.logical.count", unit: "{cpu}", kind: upDownCounter},
	{key: "cpu_physical_cores", name: "system.cpu.physical.count", unit: "{cpu}", kind: upDownCounter},
	{key: "memory_total_bytes", name: "system.memory.limit", unit: "By", kind: upDownCounter},
	{key: "memory_available_bytes", name: "system.memory.linux.available", unit: "By", kind: upDownCounter},
}

var containerConventions = []convention{
	// The conventions ask for the modes or for a total, never both.
	{key: "cpu_seconds", name: "container.cpu.time", unit: "s", kind: counter, attribute: "cpu.mode=user",
		derive: ifSplitByMode(true, func(m *metric.ContainerMetrics) metric.Value { return m.CPUUserSeconds })},
	{key: "cpu_seconds", name: "container.cpu.time", unit: "s", kind: counter, attribute: "cpu.mode=system",
		derive: ifSplitByMode(true, func(m *metric.ContainerMetrics) metric.Value { return m.CPUSystemSeconds })},
	{key: "cpu_seconds", name: "container.cpu.time", unit: "s", kind: counter,
		derive: ifSplitByMode(false, func(m *metric.ContainerMetrics) metric.Value { return m.CPUSeconds })},
	{key: "cpu_per_core_percent", name: "container.cpu.usage", unit: "{cpu}", kind: gauge, help: "CPU time over elapsed time.",
		derive: func(c *metric.Container, _ *metric.Snapshot) metric.Value {
			return c.Metrics.CPUPerCorePercent.Div(metric.Of(100))
		}},

	{key: "memory_usage_bytes", name: "container.memory.usage", unit: "By", kind: upDownCounter},
	{key: "memory_working_set_bytes", name: "container.memory.working_set", unit: "By", kind: upDownCounter},
	{key: "memory_rss_bytes", name: "container.memory.rss", unit: "By", kind: upDownCounter},
	{key: "memory_limit_bytes", name: "container.memory.available", unit: "By", kind: upDownCounter,
		help: "The binding memory limit less the working set of everything under it, and at least 0.", derive: memoryAvailable},

	{key: "io_read_bytes", name: "container.disk.io", unit: "By", kind: counter, attribute: "disk.io.direction=read", help: diskHelp},
	{key: "io_write_bytes", name: "container.disk.io", unit: "By", kind: counter, attribute: "disk.io.direction=write", help: diskHelp},
	{key: "network_receive_bytes", name: "container.network.io", unit: "By", kind: counter,
		attribute: "network.io.direction=receive", help: networkHelp},
	{key: "network_transmit_bytes", name: "container.network.io", unit: "By", kind: counter,
		attribute: "network.io.direction=transmit", help: networkHelp},

	{key: "start_time_seconds", name: "container.uptime", unit: "s", kind: gauge, help: "Time since the container started.",
		derive: func(c *metric.Container, s *metric.Snapshot) metric.Value {
			return metric.Of(float64(s.Time.UnixMilli()) / 1e3).Sub(c.Metrics.StartTimeSeconds).Max(metric.Of(0))
		}},

	{key: "allocated_vcores", name: "k8s.container.cpu.request.current", unit: "{cpu}", kind: upDownCounter,
		help: "The CPU request in force.", derive: request(allocatedCPU, "")},
	{key: "allocated_vcores", name: "k8s.container.cpu.request.desired", unit: "{cpu}", kind: upDownCounter,
		help: "The CPU request in the pod's spec.", derive: request(allocatedCPU, metric.LabelDesiredCPU)},
	{key: "allocated_memory_bytes", name: "k8s.container.memory.request.current", unit: "By", kind: upDownCounter,
		help: "The memory request in force.", derive: request(allocatedMemory, "")},
	{key: "allocated_memory_bytes", name: "k8s.container.memory.request.desired", unit: "By", kind: upDownCounter,
		help: "The memory request in the pod's spec.", derive: request(allocatedMemory, metric.LabelDesiredMemory)},
}

const (
	diskHelp    = "Bytes moved to and from block devices."
	networkHelp = "Bytes that the network namespace exchanged with the outside."
)

func ifSplitByMode(want bool, get func(*metric.ContainerMetrics) metric.Value) getter {
	return func(c *metric.Container, _ *metric.Snapshot) metric.Value {
		if split := c.Metrics.CPUUserSeconds.Available() && c.Metrics.CPUSystemSeconds.Available(); split != want {
			return metric.Absent(metric.Unsupported)
		}
		return get(&c.Metrics)
	}
}

// memoryAvailable also subtracts what other containers use of an ancestor's limit.
func memoryAvailable(c *metric.Container, s *metric.Snapshot) metric.Value {
	room := c.Metrics.MemoryLimitBytes.Sub(c.Metrics.MemoryWorkingSetBytes)
	if i, shared := slices.BinarySearchFunc(s.Limits, c.LimitCgroups.Memory, func(l metric.Limit, cgroup string) int {
		return strings.Compare(l.Cgroup, cgroup)
	}); shared {
		l := &s.Limits[i].Metrics
		room = room.Min(l.MemoryLimitBytes.Sub(rounded(l.MemoryLimitBytes.Mul(l.MemoryLimitPercent).Div(metric.Of(100)))))
	}
	return room.Max(metric.Of(0))
}

func allocatedCPU(m *metric.ContainerMetrics) metric.Value    { return m.AllocatedVCores }
func allocatedMemory(m *metric.ContainerMetrics) metric.Value { return m.AllocatedMemoryBytes }

// request returns the getter of a Kubernetes resource request. It reads the label
// if the container has it, and otherwise the request in force.
func request(inForce func(*metric.ContainerMetrics) metric.Value, label string) getter {
	return func(c *metric.Container, _ *metric.Snapshot) metric.Value {
		text, pending := c.Labels[label]
		switch {
		case c.Runtime != metric.Kubernetes:
			return metric.Absent(metric.Unsupported)
		case !pending:
			return inForce(&c.Metrics)
		}
		desired, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return metric.Absent(metric.Malformed)
		}
		return metric.Of(desired)
	}
}

// ucum returns a unit in the code that OpenTelemetry uses. A plain number has
// none: "1" would make Prometheus call it a ratio.
func ucum(unit metric.Unit) string {
	return map[metric.Unit]string{
		metric.Seconds: "s", metric.Timestamp: "s", metric.Bytes: "By", metric.Mebibytes: "MiBy",
		metric.ByteSeconds: "By.s", metric.Percent: "%", metric.Cores: "{cpu}", metric.VCores: "{vcore}",
		metric.Watts: "W", metric.Joules: "J", metric.Celsius: "Cel", metric.Hertz: "Hz",
	}[unit]
}

// nodeAttributes describes the node, with the operator's attributes on top.
func nodeAttributes(n *metric.Node, configured map[string]string) map[string]string {
	attributes := map[string]string{"service.name": "jiffymon", "service.instance.id": n.Name, "host.name": n.Name}
	maps.Copy(attributes, configured)
	return attributes
}

// containerAttributes describes a container on that node. Empty values are not sent.
func containerAttributes(c *metric.Container, nodeName string, node map[string]string) map[string]string {
	attributes := maps.Clone(node)
	set := func(key, value string) { attributes[key] = value }
	// Prometheus-compatible stores identify a resource by this attribute alone.
	set("service.instance.id", node["service.instance.id"]+"/"+c.ID)
	set("container.id", c.ID)
	set("container.name", c.Name)
	set("container.runtime.name", string(c.Runtime))
	set("process.linux.cgroup", c.Cgroup)
	set("user.name", c.User)
	set("jiffymon.parent", c.Parent)
	set("jiffymon.cpu_source", string(c.Source.CPU))
	set("jiffymon.memory_source", string(c.Source.Memory))
	if c.Runtime == metric.Kubernetes {
		set("k8s.node.name", nodeName)
		set("k8s.namespace.name", c.Queue)
		set("k8s.pod.name", c.App)
		set("k8s.container.name", c.Name)
	} else {
		set("jiffymon.app", c.App)
		set("jiffymon.queue", c.Queue)
	}
	for key, value := range c.Labels {
		switch key {
		case metric.LabelImage:
			name, tag := splitImage(value)
			set("container.image.name", name)
			set(imageTags, tag)
		case metric.LabelPodUID:
			set("k8s.pod.uid", value)
		case metric.LabelDesiredCPU, metric.LabelDesiredMemory: // these are sent as metrics
		default:
			set("container.label."+key, value)
		}
	}
	return attributes
}

// imageTags is the one attribute whose value is a list.
const imageTags = "container.image.tags"

// splitImage takes apart a reference such as host:5000/shop:1.2@sha256:0f3a.
func splitImage(reference string) (name, tag string) {
	name, _, _ = strings.Cut(reference, "@")
	if i := strings.LastIndexByte(name, ':'); i > strings.LastIndexByte(name, '/') && name[:i] != "sha256" {
		return name[:i], name[i+1:]
	}
	return name, ""
}
