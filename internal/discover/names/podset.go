package names

import (
	"fmt"

	"jiffymon/metric"
)

const (
	maxPods      = 20_000
	maxKeptBytes = 32 << 20
	// entryOverhead and labelOverhead are about what Go needs besides the text.
	entryOverhead, labelOverhead = 512, 64
)

// A podSet holds the entries of a node's pods, in bounded memory.
type podSet struct {
	byUID map[string]keptPod
	bytes int
}

type keptPod struct {
	entries map[string]*entry // by container id
	bytes   int
}

func newPodSet() *podSet { return &podSet{byUID: map[string]keptPod{}} }

// put adds or replaces a pod.
func (s *podSet) put(p *pod, labels []string) error {
	s.remove(p.Metadata.UID)
	uid := metric.Clean(p.Metadata.UID)
	kept := keptPod{entries: p.entries(labels), bytes: len(uid)}
	for _, e := range kept.entries {
		kept.bytes += entryOverhead + len(e.name) + len(e.app) + len(e.queue)
		for key, value := range e.labels {
			kept.bytes += labelOverhead + len(key) + len(value)
		}
	}
	if len(s.byUID) == maxPods || s.bytes+kept.bytes > maxKeptBytes {
		return fmt.Errorf("the node has more than %d pods, or more than %d MiB of their names and labels", maxPods, maxKeptBytes>>20)
	}
	s.byUID[uid], s.bytes = kept, s.bytes+kept.bytes
	return nil
}

func (s *podSet) remove(uid string) {
	uid = metric.Clean(uid)
	s.bytes -= s.byUID[uid].bytes
	delete(s.byUID, uid)
}
