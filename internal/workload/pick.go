package workload

import (
	"slices"
	"strings"

	"jiffymon/metric"
)

// Picker returns a test of whether a text picks a workload. The text is a whole name, some
// of its parts between slashes, or [NAMESPACE/]POD[/CONTAINER] for one of its pods.
func Picker(text string) func(workload string) bool {
	text = strings.Trim(text, "/")
	pods := strings.SplitN(text, "/", 3)
	owners := make([]string, len(pods))
	for i, pod := range pods {
		owners[i] = Parts{runtime: metric.Kubernetes, pod: pod}.recurring()
	}
	return func(workload string) bool {
		if strings.Contains("/"+workload+"/", "/"+text+"/") {
			return true
		}
		parts := strings.Split(workload, "/")
		if len(parts) != 4 {
			return false
		}
		namespace, kind, name, container := parts[0], parts[1], parts[2], parts[3]
		for i, pod := range pods {
			// The name of a DaemonSet's or a Job's pod does not show its owner's kind.
			if (owners[i] == kind+"/"+name || owners[i] == "pod/"+name) &&
				slices.Contains([]string{pod, namespace + "/" + pod, pod + "/" + container, namespace + "/" + pod + "/" + container}, text) {
				return true
			}
		}
		return false
	}
}
