package lifecycle

import (
	"encoding/json"
	"errors"
	"fmt"

	"jiffymon/internal/derive"
	"jiffymon/metric"
	"jiffymon/procfs"
)

// This file is the stored form of a checkpoint.

const checkpointVersion = 1

var errNewerCheckpoint = errors.New("the checkpoint is from a later release")

type checkpoint struct {
	Version    int             `json:"version"`
	Containers []SavedRun      `json:"containers"`
	Idle       []savedBaseline `json:"idle,omitempty"`
}

// A savedBaseline is an empty cgroup whose counters are in a record already.
type savedBaseline struct {
	BootID string `json:"boot_id"`
	Inode  uint64 `json:"inode"`
	// Base has the container's ID and the counters, and as End a time at which
	// the cgroup was empty.
	Base metric.Record `json:"base"`
}

// A SavedRun is a run that had no record when the checkpoint was taken.
type SavedRun struct {
	BootID string `json:"boot_id"`
	Anchor
	Path []byte `json:"path,omitempty"` // of the cgroup; not always UTF-8
	// Record is what stands if the container is never seen again.
	Record metric.Record     `json:"record"`
	Base   *metric.Record    `json:"base,omitempty"` // for its Metrics
	CPU    derive.Histogram  `json:"cpu"`
	Memory derive.Memory     `json:"memory"`
	Tree   *procfs.SavedTree `json:"tree,omitempty"`
	Quota  *SavedQuotaShare  `json:"quota,omitempty"`
}

// A SavedQuotaShare is a container's part of its ancestors' throttling. It holds
// the last readings too, so that the next agent divides what was throttled since.
type SavedQuotaShare struct {
	Added     SavedThrottling `json:"added"`
	Own       SavedThrottling `json:"own"`
	Usage     metric.Value    `json:"usage"`
	Ancestors []SavedQuota    `json:"ancestors"`
}

// A SavedQuota is the throttling of one ancestor.
type SavedQuota struct {
	Path       []byte          `json:"path"` // not always UTF-8
	Throttling SavedThrottling `json:"throttling"`
	Usage      metric.Value    `json:"usage"`
}

// SavedThrottling holds periods, throttled periods and throttled time.
type SavedThrottling [3]metric.Value

func (s *SavedRun) run() Run {
	r := Run{
		Anchor: s.Anchor, Instance: s.Record.Instance, Start: s.Record.Start,
		Seen: s.Record.End, seenBy: earlierAgent, seenCPU: s.Record.Metrics.CPUSeconds,
	}
	if s.Base != nil {
		r.Base = s.Base.Metrics
	} else {
		r.Last = s.Record.Metrics
	}
	return r
}

func decodeCheckpoint(data []byte) (c checkpoint, err error) {
	// The version is read first, since the rest of a later format may not decode.
	var header struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(data, &header) == nil && header.Version > checkpointVersion {
		return c, fmt.Errorf("%w: it has version %d, and this one knows %d", errNewerCheckpoint, header.Version, checkpointVersion)
	}
	if err := json.Unmarshal(data, &c); err != nil {
		return checkpoint{}, fmt.Errorf("decode checkpoint: %w", err)
	}
	if c.Version != checkpointVersion {
		return checkpoint{}, errors.New("decode checkpoint: it has no version")
	}
	return c, nil
}

// RunningIn returns the records so far of the containers that ran when a checkpoint was taken.
func RunningIn(data []byte) ([]metric.Record, error) {
	c, err := decodeCheckpoint(data)
	records := make([]metric.Record, len(c.Containers))
	for i := range c.Containers {
		records[i] = c.Containers[i].Record
	}
	return records, err
}
