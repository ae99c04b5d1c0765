package metric

import "strings"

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
	// Queue is the YARN queue or Kubernetes namespace.
	Queue string `json:"queue"`
	User  string `json:"user"`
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
)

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
