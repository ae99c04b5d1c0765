package metric

import (
	"cmp"
	"slices"
	"time"
)

const (
	// HeartbeatVersion is the version of the JSON form of a [Heartbeat].
	// Adding a field or a figure does not change it.
	HeartbeatVersion = 1

	// MaxHeartbeatBytes is the size of the longest heartbeat in JSON.
	MaxHeartbeatBytes = 1 << 20
	// MaxHeartbeatApps is the most applications that a heartbeat lists.
	MaxHeartbeatApps = 1000
	// MaxHeartbeatFindings is the most findings that a heartbeat lists.
	MaxHeartbeatFindings = 32

	// WantsSnapshotHeader is in a hub's answer to a heartbeat while someone looks at that
	// node. The agent then posts its snapshot, if that has at most MaxRelayedBytes.
	WantsSnapshotHeader = "Jiffymon-Wants-Snapshot"
	// MaxRelayedBytes bounds that snapshot.
	MaxRelayedBytes = 8 << 20
)

// A Heartbeat is what an agent tells a scheduler about its node.
type Heartbeat struct {
	Version int `json:"version"`
	// AgentID is new at each start of the agent.
	AgentID string `json:"agent_id"`
	// Seq counts from 1 the heartbeats that this agent has sent to this receiver.
	Seq uint64 `json:"seq"`
	// Time is when the figures were sampled, by the node's clock.
	Time time.Time `json:"time"`
	// IntervalSeconds is the time after which the next heartbeat is due.
	IntervalSeconds float64 `json:"interval_seconds"`
	Node            Node    `json:"node"`
	Apps            []App   `json:"apps"` // the busiest first
	// AppsOmitted counts the applications for which there was no room.
	AppsOmitted int `json:"apps_omitted"`
	// Findings are those of the last few minutes. Each is sent until it is older.
	Findings []Finding `json:"findings,omitempty"`
}

// Heartbeat sums s into a heartbeat that lacks only AgentID, Seq,
// IntervalSeconds and Findings. A figure that [Heartbeat.Check] would refuse becomes
// [Malformed], so that it does not take the others with it.
func (s *Snapshot) Heartbeat() *Heartbeat {
	h := &Heartbeat{Version: HeartbeatVersion, Time: s.Time, Node: s.Node, Apps: s.apps()}
	h.Node.Windows = slices.Clone(h.Node.Windows)
	h.absurd(func(_ *App, _ string, v *Value, _ float64) { *v = Absent(Malformed) })
	slices.SortStableFunc(h.Apps, func(a, b App) int {
		return cmp.Compare(b.Metrics.CPUPerCorePercent.float(), a.Metrics.CPUPerCorePercent.float()) // NaN is least
	})
	if len(h.Apps) > MaxHeartbeatApps {
		h.Apps, h.AppsOmitted = h.Apps[:MaxHeartbeatApps], len(h.Apps)-MaxHeartbeatApps
	}
	return h
}
