package names

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-faster/jx"

	"jiffymon/internal/workload"
	"jiffymon/metric"
)

// CheckLabels returns an error if pod labels with these keys would collide with
// ours or with each other. Prometheus turns all punctuation into "_".
func CheckLabels(keys []string) error {
	taken := map[string]string{}
	for _, ours := range []string{
		metric.LabelImage, metric.LabelPodUID, metric.LabelQoS, metric.LabelDesiredCPU, metric.LabelDesiredMemory, metric.LabelCPULimit, metric.LabelMemoryLimit,
		metric.LabelPodOwner, metric.LabelJVMHeap,
	} {
		taken[ours] = "jiffymon's own " + ours
	}
	for _, key := range keys {
		if !labelKey.MatchString(key) {
			return fmt.Errorf("%q is not the key of a label; want keys such as app.kubernetes.io/name", key)
		}
		name := strings.NewReplacer(".", "_", "/", "_", "-", "_").Replace(key)
		if other, clash := taken[name]; clash {
			return fmt.Errorf("%s cannot be told from %s; want keys that differ in more than punctuation", key, other)
		}
		taken[name] = key
	}
	return nil
}

var labelKey = regexp.MustCompile(`^([a-z0-9.-]+/)?[\w.-]+$`)

// A pod is the part of a v1 Pod that we read. The rest, with its environment
// variables, is never kept.
type pod struct {
	Metadata struct {
		Name, Namespace, UID, ResourceVersion string
		Labels                                json.RawMessage
		OwnerReferences                       shortList[ownerReference]
	}
	Spec struct {
		Containers, InitContainers, EphemeralContainers shortList[containerSpec]
		Resources                                       resources
		Overhead                                        resourceList
	}
	Status struct {
		QOSClass                                                             string
		ContainerStatuses, InitContainerStatuses, EphemeralContainerStatuses shortList[containerStatus]
		Resources                                                            resources
		AllocatedResources                                                   resourceList
	}
}

type ownerReference struct {
	Kind, Name string
	Controller bool
}

type containerSpec struct {
	Name, Image   string
	RestartPolicy string // "Always" makes an init container a sidecar
	Resources     resources
}

type containerStatus struct {
	Name, ContainerID string
	// A container that fails at once can be replaced before the kubelet has
	// reported it, and then appears only here.
	LastState struct{ Terminated struct{ ContainerID string } }
	// Resources are those in force. During a resize the spec runs ahead of them.
	Resources *resources
}

// entries describes the pod's containers by id. It does not use the pod's UID,
// which for a static pod differs between the cgroup's path and the API.
func (p *pod) entries(allowed []string) map[string]*entry {
	statuses := slices.Concat(p.Status.ContainerStatuses, p.Status.InitContainerStatuses, p.Status.EphemeralContainerStatuses)
	images, desired := map[string]string{}, map[string]resources{}
	for _, spec := range slices.Concat(p.Spec.Containers, p.Spec.InitContainers, p.Spec.EphemeralContainers) {
		images[spec.Name], desired[spec.Name] = spec.Image, spec.Resources
	}
	current := maps.Clone(desired)
	for _, status := range statuses {
		if status.Resources != nil {
			current[status.Name] = *status.Resources
		}
	}
	cores, desiredCores := p.reservations(cpu, current, desired)
	size, desiredSize := p.reservations(memory, current, desired)
	app, queue, podLabels := metric.Clean(p.Metadata.Name), metric.Clean(p.Metadata.Namespace), p.labels(allowed)
	podLabels[metric.LabelPodOwner] = metric.Clean(p.owner())

	entries := map[string]*entry{}
	for _, status := range statuses {
		name := status.Name
		if _, specified := desired[name]; !specified {
			continue
		}
		e := &entry{name: metric.Clean(name), app: app, queue: queue, vcores: cores[name], memory: size[name], gpus: desired[name].gpus(), labels: maps.Clone(podLabels)}
		for key, value := range map[string]string{
			metric.LabelImage: images[name], metric.LabelPodUID: p.Metadata.UID, metric.LabelQoS: strings.ToLower(p.Status.QOSClass),
			metric.LabelCPULimit: current[name].Limits.CPU, metric.LabelMemoryLimit: current[name].Limits.Memory,
			metric.LabelDesiredCPU:    pending(cores[name], desiredCores[name]),
			metric.LabelDesiredMemory: pending(size[name], desiredSize[name]),
		} {
			if value != "" {
				e.labels[key] = metric.Clean(value)
			}
		}
		for _, reference := range []string{status.ContainerID, status.LastState.Terminated.ContainerID} {
			if _, id, _ := strings.Cut(reference, "://"); len(id) == fullID {
				entries[strings.Clone(id)] = e
			}
		}
	}
	return entries
}

func (p *pod) owner() string {
	const hash = "pod-template-hash"
	name := p.Metadata.Name
	for _, o := range p.Metadata.OwnerReferences {
		switch {
		case o.Controller && o.Kind == "Node": // a static pod, which has its node's name at the end
			name = strings.TrimSuffix(name, "-"+o.Name)
		case o.Controller:
			return workload.PodOwner(o.Kind, o.Name, p.labels([]string{hash})[hash])
		}
	}
	return workload.PodOwner("pod", name, "")
}

// pending returns the text of a desired request that is not yet in force.
func pending(current, desired metric.Value) string {
	if desired == current {
		return ""
	}
	return desired.String()
}

// labels returns the pod's labels that have one of the allowed keys or name its
// workload. It decodes one at a time, since nothing limits how many a pod has.
func (p *pod) labels(allowed []string) map[string]string {
	kept := map[string]string{}
	_ = jx.DecodeBytes(p.Metadata.Labels).Obj(func(d *jx.Decoder, key string) error { // a pod need not have labels
		value, err := d.Str()
		if err == nil && (key == metric.LabelWorkload || slices.Contains(allowed, key)) {
			kept[metric.Clean(key)] = metric.Clean(value)
		}
		return err
	})
	return kept
}
