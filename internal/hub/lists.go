package hub

import (
	"bufio"
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"jiffymon/internal/respond"
	names "jiffymon/internal/view/table"
	"jiffymon/metric"
)

const loadKey = "load_percent"

// nodeNames is a node without its MarshalJSON, so that a row can add members.
type nodeNames metric.Node

var nodeSchema = &schema[*nodeRow]{
	name:         "nodes",
	defaultOrder: loadKey,
	figure: func(key string) func(*nodeRow) metric.Value {
		if key == loadKey {
			return func(n *nodeRow) metric.Value { return n.load }
		}
		return getters(nodeFigures, func(n *nodeRow) *metric.NodeMetrics { return &n.Metrics })(key)
	},
	compare: func(a, b *nodeRow) int { return strings.Compare(a.Name, b.Name) },
	matches: func(n *nodeRow, f names.Filter) bool { return f.Matches(n.Name) },
	fields: map[string]func(*nodeRow, string) bool{
		"stale":    func(n *nodeRow, want string) bool { return strconv.FormatBool(n.stale) == want },
		"conflict": func(n *nodeRow, want string) bool { return strconv.FormatBool(n.conflict) == want },
	},
	encode: func(n *nodeRow, at time.Time) ([]byte, error) {
		return metric.NodeCatalogue().Marshal(struct {
			nodeNames
			Stale       bool         `json:"stale"`
			Conflict    bool         `json:"conflict"`
			Load        metric.Value `json:"load_percent"`
			Age         float64      `json:"age_seconds"`
			AgentID     string       `json:"agent_id"`
			Apps        int          `json:"apps"`
			AppsOmitted int          `json:"apps_omitted"`
		}{nodeNames(n.Node), n.stale, n.conflict, n.load, max(0, at.Sub(n.received).Seconds()), n.agentID, n.apps, n.appsOmitted}, &n.Metrics)
	},
}

var appSchema = &schema[*appRow]{
	name:         "apps",
	defaultOrder: "-cpu_vcores",
	figure:       getters(usageFigures, func(a *appRow) *metric.Usage { return &a.Metrics }),
	compare: func(a, b *appRow) int {
		if order := strings.Compare(a.ID, b.ID); order != 0 {
			return order // without fetching the rest from memory
		}
		return cmp.Or(strings.Compare(a.Queue, b.Queue), cmp.Compare(a.Runtime, b.Runtime))
	},
	matches: func(a *appRow, f names.Filter) bool {
		return f.Matches(a.ID, a.name, a.Queue, a.User, string(a.Runtime))
	},
	fields: map[string]func(*appRow, string) bool{
		"runtime": func(a *appRow, want string) bool { return string(a.Runtime) == want },
		"queue":   func(a *appRow, want string) bool { return a.queue().within(want) },
		"id":      func(a *appRow, want string) bool { return a.ID == want },
		"user":    func(a *appRow, want string) bool { return a.User == want },
	},
	encode: func(a *appRow, _ time.Time) ([]byte, error) {
		return metric.UsageCatalogue().Marshal(struct {
			*identity
			Name       string `json:"name"`
			Nodes      int32  `json:"nodes"`
			StaleNodes int32  `json:"stale_nodes"`
		}{a.identity, a.name, a.nodes, a.staleNodes}, &a.Metrics)
	},
}

var queueSchema = &schema[*queueRow]{
	name:         "queues",
	defaultOrder: "-cpu_vcores",
	figure:       getters(usageFigures, func(q *queueRow) *metric.Usage { return &q.usage }),
	compare: func(a, b *queueRow) int {
		return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(a.runtime, b.runtime))
	},
	matches: func(q *queueRow, f names.Filter) bool { return f.Matches(q.name, string(q.runtime)) },
	fields: map[string]func(*queueRow, string) bool{
		"runtime": func(q *queueRow, want string) bool { return string(q.runtime) == want },
		"parent":  func(q *queueRow, want string) bool { return q.parent() == want },
	},
	encode: func(q *queueRow, _ time.Time) ([]byte, error) {
		return metric.UsageCatalogue().Marshal(struct {
			Name    string         `json:"name"`
			Runtime metric.Runtime `json:"runtime"`
			Parent  string         `json:"parent"`
			Apps    int32          `json:"apps"`
			Partial bool           `json:"lacks_stale_nodes"`
		}{q.name, q.runtime, q.parent(), q.apps, q.staleShares > 0}, &q.usage)
	},
}

// getters returns a [schema.figure] for rows that hold a set of figures.
func getters[R, M any](defs map[string]*metric.Def[M], figures func(R) *M) func(key string) func(R) metric.Value {
	return func(key string) func(R) metric.Value {
		if d := defs[key]; d != nil {
			return func(row R) metric.Value { return d.Get(figures(row)) }
		}
		return nil
	}
}

// serveList returns a route that answers a query of one of the view's tables.
func serveList[R any](h *Hub, pick func(*view) *table[*R]) route {
	schema := pick(h.view.Load()).schema
	// A view is large and soon replaced. So that old ones are not kept alive, one
	// query at a time uses a view, and a slow client is sent a copy of its rows.
	var choosing sync.Mutex
	choose := func(q *query[*R]) (head pageHead, rows []R) {
		choosing.Lock()
		defer choosing.Unlock()
		t := pick(h.view.Load())
		page, total := t.page(q)
		rows = make([]R, len(page))
		for i, row := range page {
			rows[i] = *row
		}
		return pageHead{t.time, total, t.coverage, t.totals}, rows
	}
	return func(w http.ResponseWriter, r *http.Request) *refusal {
		q, err := schema.parseQuery(r.URL.RawQuery)
		if err != nil {
			return refuse(malformed, "%v", err)
		}
		head, rows := choose(q)
		at := head.Time // with its monotonic reading
		head.Time = at.UTC()
		streamJSON(w, func(out *bufio.Writer) error {
			return respond.List(out, head, schema.name, slices.Values(rows), func(row R) ([]byte, error) { return schema.encode(&row, at) })
		})
		return nil
	}
}

type pageHead struct {
	Time     time.Time `json:"time"`
	Total    int       `json:"total"`
	Coverage coverage  `json:"coverage"`
	Totals   *totals   `json:"totals,omitempty"`
}

// servePlacement lists the nodes that have a part of an application.
func (h *Hub) servePlacement(w http.ResponseWriter, r *http.Request) *refusal {
	q := r.URL.Query()
	app := metric.App{ID: q.Get("app"), Runtime: metric.Runtime(q.Get("runtime")), Queue: q.Get("queue")}
	respond.JSON(w, http.StatusOK, map[string][]string{"nodes": h.store.nodesOf(app.Key())})
	return nil
}

// streamJSON sends one line of JSON, as body writes it.
func streamJSON(w http.ResponseWriter, body func(*bufio.Writer) error) {
	respond.SetHeaders(w, "application/json")
	out := bufio.NewWriterSize(w, 32<<10)
	if body(out) != nil {
		// Break the connection, so that the client does not take a partial answer for a whole one.
		panic(http.ErrAbortHandler)
	}
	out.WriteByte('\n')
	_ = out.Flush() // fails only if the client has left
}
