package hub

import (
	"bufio"
	"cmp"
	"container/list"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"jiffymon/internal/respond"
	names "jiffymon/internal/view/table"
	"jiffymon/metric"
)

// This file keeps the findings that heartbeats bring, and lists them by application.

const (
	keepFindingsFor      = 24 * time.Hour
	defaultFindingsLimit = 1000
	// findingBytes is what a finding takes beside its strings.
	findingBytes = 512
)

// findings are those of all nodes. One that is sent again replaces itself.
type findings struct {
	mu     sync.Mutex
	order  list.List // of *heldFinding, by when they last changed
	byNode map[string][]*heldFinding
	bytes  int
}

// A heldFinding's finding is replaced and never changed, since readers share it.
type heldFinding struct {
	*metric.Finding
	element *list.Element
	changed time.Time // by the hub's clock
	bytes   int
}

func (all *findings) add(h *metric.Heartbeat, now time.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for i := range slices.Backward(h.Findings) {
		f, ofNode := &h.Findings[i], all.byNode[h.Node.Name]
		at := slices.IndexFunc(ofNode, func(held *heldFinding) bool {
			return held.Start.Equal(f.Start) && held.Kind == f.Kind && held.Container == f.Container
		})
		switch {
		case at >= 0 && ofNode[at].End.Equal(f.End) && ofNode[at].Ongoing == f.Ongoing:
			continue
		case at >= 0:
			all.remove(ofNode[at])
		case len(ofNode) == maxNodeFindings:
			all.remove(ofNode[0])
		}
		all.keep(f, h.Node.Name, now)
	}
	for all.order.Len() > 0 {
		oldest := all.order.Front().Value.(*heldFinding)
		if all.bytes <= maxFindingBytes && now.Sub(oldest.changed) <= keepFindingsFor {
			break
		}
		all.remove(oldest)
	}
}

// keep copies a finding out of the decoder's memory.
func (all *findings) keep(sent *metric.Finding, node string, now time.Time) {
	f := new(*sent)
	f.Node, f.Culprits, f.CulpritNames = node, slices.Clone(f.Culprits), slices.Clone(f.CulpritNames)
	held := &heldFinding{Finding: f, changed: now, bytes: findingBytes}
	texts := []*string{(*string)(&f.Kind), &f.Node, &f.Container, (*string)(&f.Runtime), &f.Name, &f.App, &f.Queue, &f.Text, &f.LimitCgroup}
	for _, names := range [][]string{f.Culprits, f.CulpritNames} {
		for i := range names {
			texts = append(texts, &names[i])
		}
	}
	for _, text := range texts {
		*text, held.bytes = strings.Clone(*text), held.bytes+len(*text)
	}
	if all.byNode == nil {
		all.byNode = map[string][]*heldFinding{}
	}
	held.element, all.byNode[f.Node], all.bytes = all.order.PushBack(held), append(all.byNode[f.Node], held), all.bytes+held.bytes
}

func (all *findings) remove(held *heldFinding) {
	all.order.Remove(held.element)
	all.bytes -= held.bytes
	if rest := slices.DeleteFunc(all.byNode[held.Node], func(other *heldFinding) bool { return other == held }); len(rest) > 0 {
		all.byNode[held.Node] = rest
	} else {
		delete(all.byNode, held.Node)
	}
}

// matching returns the findings that pass a test, the latest first. One is not known to go
// on if its node is stale, or if it has not moved for a while, as after its agent's restart.
func (all *findings) matching(now time.Time, nodes map[string]*nodeRow, test func(*metric.Finding) bool) (found []*metric.Finding) {
	all.mu.Lock()
	held := make([]*heldFinding, 0, all.order.Len())
	for e := all.order.Back(); e != nil; e = e.Prev() {
		held = append(held, e.Value.(*heldFinding))
	}
	all.mu.Unlock()
	for _, h := range held {
		if f := h.Finding; now.Sub(h.changed) <= keepFindingsFor && test(f) {
			if n := nodes[f.Node]; f.Ongoing && (n != nil && n.stale || now.Sub(h.changed) > 2*time.Minute) {
				f = new(*f)
				f.Ongoing = false
			}
			found = append(found, f)
		}
	}
	slices.SortStableFunc(found, func(a, b *metric.Finding) int { return b.End.Compare(a.End) })
	return found
}

type findingsQuery struct {
	url.Values
	since, until time.Time
	limit        int
}

func parseFindingsQuery(raw string) (q findingsQuery, err error) {
	if q.Values, err = url.ParseQuery(raw); err != nil {
		return q, fmt.Errorf("malformed query: %w", err)
	}
	q.limit = defaultFindingsLimit
	for name := range q.Values {
		switch text := q.Get(name); name {
		case "app", "queue", "node", "kind", "q":
		case "since":
			q.since, err = time.Parse(time.RFC3339, text)
		case "until":
			q.until, err = time.Parse(time.RFC3339, text)
		case "limit":
			if q.limit, err = strconv.Atoi(text); err != nil || q.limit < 0 {
				return q, fmt.Errorf("limit=%.40q: want a number from 0", text)
			}
		default:
			return q, fmt.Errorf("unknown parameter %.40q: want app, queue, node, kind, q, since, until or limit", name)
		}
		if err != nil {
			return q, fmt.Errorf("%s=%.40q: want an RFC 3339 time", name, q.Get(name))
		}
	}
	return q, nil
}

// An appFindings sums up the findings of one application.
type appFindings struct {
	ID       string                     `json:"id"` // empty for containers that have none
	Runtime  metric.Runtime             `json:"runtime"`
	Queue    string                     `json:"queue"`
	Name     string                     `json:"name"`
	Findings map[metric.FindingKind]int `json:"findings"`
	Nodes    int                        `json:"nodes"`
}

func (h *Hub) listFindings(w http.ResponseWriter, r *http.Request) *refusal {
	q, err := parseFindingsQuery(r.URL.RawQuery)
	if err != nil {
		return refuse(malformed, "%v", err)
	}
	yarn, filter := *h.yarn.Load(), names.NewFilter(q.Get("q"))
	is := func(name, value string) bool { return !q.Has(name) || q.Get(name) == value }
	found := h.findings.matching(time.Now(), h.view.Load().byName, func(f *metric.Finding) bool {
		return is("app", f.App) && is("queue", cmp.Or(f.Queue, yarn[f.App].queue)) && is("node", f.Node) && is("kind", string(f.Kind)) &&
			!f.End.Before(q.since) && (q.until.IsZero() || !f.Start.After(q.until)) &&
			(filter.Matches(f.App, yarn[f.App].name, f.Name, f.Node, f.Queue+"/"+f.App) || strings.HasPrefix(f.Container, q.Get("q")) && len(q.Get("q")) >= 12 || f.Container == q.Get("q"))
	})

	apps, indexes, onNode := []appFindings{}, map[metric.AppKey]int{}, map[[2]any]bool{}
	for _, f := range found {
		key := (&metric.App{ID: f.App, Runtime: f.Runtime, Queue: f.Queue}).Key()
		at, seen := indexes[key]
		if !seen {
			at, indexes[key] = len(apps), len(apps)
			apps = append(apps, appFindings{ID: f.App, Runtime: f.Runtime, Queue: cmp.Or(f.Queue, yarn[f.App].queue), Name: yarn[f.App].name, Findings: map[metric.FindingKind]int{}})
		}
		if apps[at].Findings[f.Kind]++; !onNode[[2]any{at, f.Node}] {
			onNode[[2]any{at, f.Node}] = true
			apps[at].Nodes++
		}
	}
	head := map[string]any{"total": len(found), "apps": apps[:min(len(apps), q.limit)]}
	streamJSON(w, func(out *bufio.Writer) error {
		return respond.List(out, head, "findings", slices.Values(found[:min(len(found), q.limit)]), func(f *metric.Finding) ([]byte, error) { return json.Marshal(f) })
	})
	return nil
}
