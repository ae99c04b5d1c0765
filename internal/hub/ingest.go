package hub

import (
	"net/http"
	"time"

	"jiffymon/metric"
)

func (h *Hub) heartbeatRoute() route {
	// An unauthenticated request takes no slot, and its body is not parsed.
	receive := h.requireAgent(limit(heartbeatsInFlight, h.receive))
	return func(w http.ResponseWriter, r *http.Request) *refusal {
		if refused := receive(w, r); refused != nil {
			h.heartbeats.WithLabelValues(refused.cause.name).Inc()
			h.opts.Logger.Debug("refused a heartbeat", "from", r.RemoteAddr, "cause", refused.cause.name, "error", refused.message)
			return refused
		}
		h.heartbeats.WithLabelValues(resultAccepted).Inc()
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
}

func (h *Hub) receive(w http.ResponseWriter, r *http.Request) *refusal {
	return h.heartbeatBodies.read(w, r, func(body []byte) *refusal {
		d := <-h.decoders
		defer func() { h.decoders <- d }()
		heartbeat, refused := d.decode(body)
		if refused != nil {
			return refused
		}
		if refused = h.mayReportFor(r, heartbeat.Node.Name); refused != nil {
			return refused
		}
		if refused = h.store.apply(heartbeat, h.arrival(time.Now())); refused == nil {
			h.findings.add(heartbeat, time.Now())
			if h.inviteUpload(w, heartbeat.Node.Name); h.relays.wanted(heartbeat.Node.Name) {
				w.Header().Set(metric.WantsSnapshotHeader, "1")
			}
		}
		return refused
	})
}
