package hub

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"jiffymon/internal/respond"
	"jiffymon/metric"
)

// This file speaks kube-scheduler's extender protocol, whose types are in
// k8s.io/kube-scheduler/extender/v1. They have no JSON tags, hence the capitals.

const (
	// maxExtenderBytes holds over a thousand whole Node objects, and the names
	// of any number of nodes.
	maxExtenderBytes = 16 << 20
	maxPodBytes      = 4 << 20 // above the API server's own limit
	maxCandidates    = 1 << 15
)

// extenderArgs is a pod and its candidate nodes.
type extenderArgs struct {
	pod   pod
	names []string
	// nodes holds the whole objects, which the scheduler sends unless the
	// extender is configured as nodeCacheCapable. The filter must then return objects too.
	nodes []json.RawMessage
}

func parseExtenderArgs(data []byte) (*extenderArgs, error) {
	var args extenderArgs
	d := jx.DecodeBytes(data)
	err := document(d, func(key []byte) error {
		switch strings.ToLower(string(key)) {
		case "pod":
			return args.readPod(d)
		case "nodenames":
			args.names, args.nodes = []string{}, nil
			return array(d, maxCandidates, func() error {
				name, err := nodeName(d)
				args.names = append(args.names, name)
				return err
			})
		case "nodes":
			args.names, args.nodes = []string{}, []json.RawMessage{}
			return object(d, only(d, "items", func() error {
				return array(d, maxCandidates-len(args.nodes), func() error { return args.readNode(d) })
			}))
		}
		return d.Skip()
	})
	if err == nil && args.names == nil {
		err = errors.New("it has neither Nodes nor NodeNames")
	}
	return &args, err
}

func nodeName(d *jx.Decoder) (string, error) {
	name, err := d.Str()
	if err == nil && !metric.Printable(name) {
		err = fmt.Errorf("%.40q is too long for a node's name, or is not printable", name)
	}
	return name, err
}

func (args *extenderArgs) readPod(d *jx.Decoder) error {
	raw, err := d.Raw()
	if err != nil {
		return err
	}
	if len(raw) > maxPodBytes {
		return fmt.Errorf("it is larger than the limit of %d MiB", maxPodBytes>>20)
	}
	return json.Unmarshal(raw, &args.pod)
}

func (args *extenderArgs) readNode(d *jx.Decoder) error {
	raw, err := d.Raw()
	if err != nil {
		return err
	}
	var name string
	node := jx.DecodeBytes(raw)
	err = object(node, only(node, "metadata", func() error {
		return object(node, only(node, "name", func() (err error) {
			name, err = nodeName(node)
			return err
		}))
	}))
	args.names, args.nodes = append(args.names, name), append(args.nodes, json.RawMessage(bytes.TrimSpace(raw)))
	return err
}

// extenderRoute returns a route that parses the scheduler's request and calls verb.
func (h *Hub) extenderRoute(verb func(*bufio.Writer, *extenderArgs) error) route {
	return func(w http.ResponseWriter, r *http.Request) *refusal {
		return h.extenderBodies.read(w, r, func(body []byte) *refusal {
			h.parsingPod.Lock()
			args, err := parseExtenderArgs(body)
			h.parsingPod.Unlock()
			if err != nil {
				return refuse(malformed, "malformed extender request: %.300s", err)
			}
			streamJSON(w, func(out *bufio.Writer) error { return verb(out, args) })
			return nil
		})
	}
}

// filter writes the candidates that pass, and why the others fail.
func (h *Hub) filter(out *bufio.Writer, args *extenderArgs) error {
	v, now := h.view.Load(), time.Now()
	anywhere := args.pod.ofDaemonSet() // it has no other node to go to
	passed, failed := []int{}, map[string]string{}
	for i, name := range args.names {
		if n, ok := h.usableNode(v, name, now); ok && !anywhere {
			if why := h.overloaded(n); why != "" {
				failed[name] = why
				continue
			}
		}
		passed = append(passed, i)
	}
	head, tail, encode := `{"Nodes":null,"NodeNames":`, "", func(i int) ([]byte, error) { return json.Marshal(args.names[i]) }
	if args.nodes != nil {
		head, tail, encode = `{"Nodes":{"items":`, `},"NodeNames":null`, func(i int) ([]byte, error) { return args.nodes[i], nil }
	}
	out.WriteString(head)
	err := respond.Array(out, slices.Values(passed), encode)
	// Unresolvable, because preemption does not ask the extender again: it would
	// look for victims on a node where, by requests, the pod fits already.
	reasons, _ := json.Marshal(failed) // strings always encode
	fmt.Fprintf(out, `%s,"FailedAndUnresolvableNodes":%s}`, tail, reasons)
	return err
}

// overloaded says why a node should get no more pods, if it should not. The
// scheduler counts nodes by this text, so the text must be the same for all nodes.
func (h *Hub) overloaded(n *nodeRow) string {
	above := func(v metric.Value, limit float64) bool {
		f, ok := v.Float()
		return ok && min(f, 100) > limit
	}
	switch {
	case above(n.recentCPU(), h.opts.FilterCPUPercent):
		return fmt.Sprintf("node(s) used over %v%% of their CPU", h.opts.FilterCPUPercent)
	case above(n.Metrics.MemoryUsedPercent, h.opts.FilterMemoryPercent):
		return fmt.Sprintf("node(s) used over %v%% of their memory", h.opts.FilterMemoryPercent)
	}
	return ""
}
