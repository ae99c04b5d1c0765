package metric

import (
	"maps"
	"strings"
)

// Identity says which container figures belong to. Only ID and Runtime are
// always known; names can come late or never. Every string has been through
// [Clean].
type Identity struct {
	// ID is the runtime's own full id.
	ID      string  `json:"id"`
	Runtime Runtime `json:"runtime"`
	Name    string  `json:"name"`
	// App is the YARN application, pod or Slurm job.
	App string `json:"app"`
	// Queue is the YARN queue, Kubernetes namespace or Slurm partition.
	Queue string `json:"queue"`
	User  string `json:"user"`
	// Workload is what recurs or is replicated, such as a Deployment's container.
	Workload string `json:"workload,omitempty"`
	// Parent is the ID of the container that this one runs inside, such as the
	// service that hosts it. Parents says which figures that one includes.
	Parent  string  `json:"parent,omitempty"`
	Parents Parents `json:"parents,omitzero"`
	// Cgroup is the container's own cgroup below the cgroup root, if any.
	Cgroup string `json:"cgroup,omitempty"`
	// PID is the root of the container's process tree, if it has one root.
	PID    int               `json:"pid,omitempty"`
	Labels map[string]string `json:"labels"`
}

// Parents gives, for each resource, the ID of the nearest container whose
// figures include this one's. A sum of a resource leaves out the containers that
// have a parent for it. They can differ: on cgroup v1 a process has a place in
// each controller's hierarchy.
type Parents struct {
	CPU    string `json:"cpu,omitempty"`
	Memory string `json:"memory,omitempty"`
	IO     string `json:"io,omitempty"`
	PIDs   string `json:"pids,omitempty"` // counts of processes and threads
}

// Keys of [Identity.Labels] that jiffymon itself sets.
const (
	LabelImage  = "image"
	LabelPodUID = "pod_uid"
	LabelQoS    = "qos"
	// While a pod's resize is pending, these hold what the container is to
	// have, in cores and in bytes.
	LabelDesiredCPU    = "cpu_request_desired"
	LabelDesiredMemory = "memory_request_desired"
	// The limits in a pod's spec, as they are written there.
	LabelCPULimit    = "cpu_limit"
	LabelMemoryLimit = "memory_limit"
	LabelPodOwner    = "pod_owner" // such as "deployment/web"

	LabelAppName      = "app_name"  // of a YARN application or a Slurm job
	LabelFramework    = "framework" // "mapreduce", "spark" or "tez"
	LabelRole         = "role"      // in a YARN application, such as "map"
	LabelMemoryStep   = "minimum_allocation_mb"
	LabelVirtualRatio = "vmem_pmem_ratio" // if the NodeManager enforces it
	LabelAccount      = "account"
	LabelTasksPerNode = "tasks_per_node"

	LabelComposeProject = "compose_project"
	LabelComposeService = "compose_service"

	// LabelJVMHeap is how large a JVM's heap may grow: in bytes, or as a share of its
	// memory limit, such as "25%". It is UnseenHeap if the command line does not say:
	// the heap is then the JVM's default, or is set in its environment or in a file.
	LabelJVMHeap = "jvm_heap"
	UnseenHeap   = "unseen"

	// LabelWorkload is the one that users set, to name a workload themselves.
	LabelWorkload = "jiffymon/workload"
)

// Label sets labels, given as keys and values, but none to an empty value. Maps of
// labels are shared, so it changes only a copy.
func (id *Identity) Label(pairs ...string) {
	copied := false
	for ; len(pairs) > 1; pairs = pairs[2:] {
		if key, value := pairs[0], pairs[1]; value != "" && id.Labels[key] != value {
			if !copied {
				id.Labels, copied = maps.Clone(orEmpty(id.Labels)), true
			}
			id.Labels[key] = value
		}
	}
}

// A Runtime is what started a container.
type Runtime string

// The runtimes. Process is for trees that the operator names, and Cgroup for
// cgroups that are known by their path.
const (
	Process    Runtime = "process"
	Cgroup     Runtime = "cgroup"
	YARN       Runtime = "yarn"
	Kubernetes Runtime = "kubernetes"
	Docker     Runtime = "docker"
	Podman     Runtime = "podman"
	Systemd    Runtime = "systemd"
	Slurm      Runtime = "slurm"
	Nomad      Runtime = "nomad"
	LXC        Runtime = "lxc"
)

// DisplayName returns what people know a container by: its pod and name, its
// name, or its id, with a hash cut to the customary twelve digits.
func (id *Identity) DisplayName() string {
	const hashLength, shortHash = 64, 12
	switch {
	case id.Runtime == Process || id.Runtime == Cgroup || id.Runtime == YARN:
		// Their names, such as "java", do not tell one from another.
		return id.ID
	case id.Runtime == Kubernetes && id.App != "" && id.Name != "":
		return id.App + "/" + id.Name
	case id.Name != "":
		return id.Name
	case len(id.ID) == hashLength && strings.Trim(id.ID, "0123456789abcdef") == "":
		return id.ID[:shortHash]
	}
	return id.ID
}
