package hub

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"jiffymon/internal/respond"
	"jiffymon/metric"
)

// This file serves load-watcher's API, for the Trimaran plug-ins. The JSON follows
// load-watcher's encoder, not the example in its repository.

const (
	watcherWindow     = 15 * time.Minute
	watcherWindowName = "15m"
)

type watcherNode struct {
	Metrics  []watcherMetric `json:"metrics"`
	Tags     struct{}        `json:"tags"`
	Metadata struct {
		DataCenter string `json:"dataCenter"`
	} `json:"metadata"`
}

type watcherMetric struct {
	Name     string  `json:"name"`
	Type     string  `json:"type"`
	Operator string  `json:"operator"`
	Rollup   string  `json:"rollup"`
	Value    float64 `json:"value"`
}

// watcher prefers an empty list of nodes to an error, because after an error
// Trimaran keeps using its last answer. Trimaran gives an unlisted node its lowest score.
func (h *Hub) watcher(w http.ResponseWriter, r *http.Request) *refusal {
	v, now, host := h.view.Load(), time.Now(), r.URL.Query().Get("host")
	nodes := map[string]watcherNode{}
	for name := range v.byName {
		if host != "" && host != name {
			continue
		}
		if metrics := h.watcherMetrics(v, name, now); metrics != nil {
			nodes[name] = watcherNode{Metrics: metrics}
		}
	}
	if host != "" && len(nodes) == 0 {
		return refuse(unknownNode, "there are no current figures for the node %.80q", host)
	}
	streamJSON(w, func(out *bufio.Writer) error {
		fmt.Fprintf(out, `{"timestamp":%d,"window":{"duration":%q,"start":%d,"end":%d},"source":"jiffymon","data":{"NodeMetricsMap":`,
			now.Unix(), watcherWindowName, v.time.Add(-watcherWindow).Unix(), v.time.Unix())
		text, err := json.Marshal(nodes)
		out.Write(text)
		out.WriteString("}}")
		return err
	})
	return nil
}

func (h *Hub) watcherHealth(w http.ResponseWriter, _ *http.Request) *refusal {
	v, now := h.view.Load(), time.Now()
	known := slices.ContainsFunc(v.nodes.rows, func(n *nodeRow) bool { return h.watcherMetrics(v, n.Name, now) != nil })
	respond.Health(w, known, "no node has current figures")
	return nil
}

// watcherMetrics returns all four figures or none, because Trimaran reads a
// missing figure as zero load.
func (h *Hub) watcherMetrics(v *view, name string, now time.Time) []watcherMetric {
	n, ok := h.usableNode(v, name, now)
	if !ok || !n.load.Available() {
		return nil
	}
	at := slices.IndexFunc(n.Windows, func(w metric.Window) bool { return w.Seconds == int(watcherWindow.Seconds()) })
	if at < 0 {
		return nil
	}
	cpu, memory := &n.Windows[at].CPU, &n.Windows[at].Memory
	metrics := []watcherMetric{
		{Name: "cpu", Type: "CPU", Operator: "AVG"}, {Name: "cpu", Type: "CPU", Operator: "STD"},
		{Name: "memory", Type: "Memory", Operator: "AVG"}, {Name: "memory", Type: "Memory", Operator: "STD"},
	}
	for i, value := range []metric.Value{cpu.Mean, cpu.StdDev, memory.Mean, memory.StdDev} {
		f, ok := value.Float()
		if !ok {
			return nil
		}
		metrics[i].Rollup, metrics[i].Value = watcherWindowName, min(f, 100)
	}
	return metrics
}
