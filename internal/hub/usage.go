package hub

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"jiffymon/internal/archive"
	"jiffymon/internal/respond"
	"jiffymon/internal/usage"
	"jiffymon/metric"
)

// This file takes the agents' summaries of workloads into the archive, and serves them.

const (
	// maxLag is how old a node's last summary may be. It makes one every 15 minutes.
	maxLag = 20 * time.Minute
	// usageTimeout is how long a client may take to read the whole archive.
	usageTimeout = 10 * time.Minute
)

// inviteUpload tells the sender of a heartbeat where to go on from, if there is room.
func (h *Hub) inviteUpload(w http.ResponseWriter, node string) {
	if h.opts.Archive == nil {
		return
	}
	if position, hasRoom := h.opts.Archive.Position(node); hasRoom {
		w.Header().Set(usage.PositionHeader, position.String())
	}
}

func (h *Hub) receiveUsage(w http.ResponseWriter, r *http.Request) *refusal {
	return h.uploadBodies.read(w, r, func(body []byte) *refusal {
		upload := new(usage.Upload)
		if err := json.Unmarshal(body, upload); err != nil {
			return refuse(malformed, "malformed summaries: %.300s", metric.Clean(err.Error()))
		}
		if refused := h.mayReportFor(r, upload.Node); refused != nil {
			return refused
		}
		if err := h.opts.Archive.Add(upload); errors.Is(err, archive.ErrBusy) {
			return refuse(busy, "%v", err)
		} else if err != nil {
			return refuse(invalid, "%v", err)
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	})
}

func (h *Hub) serveUsage(w http.ResponseWriter, r *http.Request) *refusal {
	q, err := usage.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return refuse(invalid, "%v", err)
	}
	respond.SetHeaders(w, usage.ContentType)
	if err := usage.Write(respond.Until(w, time.Now().Add(usageTimeout)), h.readUsage, q); err != nil && r.Context().Err() == nil {
		h.opts.Logger.Warn("cannot serve the summaries of workloads", "error", err)
	}
	return nil
}

// readUsage is the archive as a [usage.Source] that names the nodes which it lacks.
func (h *Hub) readUsage(q usage.Query, visit func(*usage.Entry) error) (usage.Coverage, error) {
	c, err := h.opts.Archive.Read(q, visit)
	v, senders := h.view.Load(), h.opts.Archive.Nodes()
	for name, sender := range senders {
		n := v.byName[name]
		if n == nil && sender.Time.Before(c.Since) {
			continue // it had gone by then
		}
		switch c.Nodes++; {
		case !c.Until.IsZero() && !sender.Time.Before(c.Until):
		case n == nil || n.stale:
			c.Missing = append(c.Missing, usage.MissingNode{Name: name, Reason: "it sends no heartbeats", Since: sender.Time})
		case time.Since(sender.Time) > maxLag && n.Metrics.Containers != metric.Of(0):
			c.Missing = append(c.Missing, usage.MissingNode{Name: name, Reason: "its summaries are behind", Since: sender.Time})
		}
	}
	for name, n := range v.byName {
		if _, known := senders[name]; !known && n.Metrics.Containers != metric.Of(0) {
			c.Missing = append(c.Missing, usage.MissingNode{Name: name, Reason: "it has sent no summaries"})
		}
	}
	slices.SortFunc(c.Missing, func(a, b usage.MissingNode) int { return cmp.Or(b.Since.Compare(a.Since), cmp.Compare(a.Name, b.Name)) })
	return c, err
}
