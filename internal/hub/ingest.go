package hub

import (
	"net/http"
	"time"

	"jiffymon/internal/respond"
)

func (h *Hub) heartbeatHandler() http.Handler {
	inFlight, accepted := make(slots, heartbeatsInFlight), h.heartbeats.WithLabelValues(resultAccepted)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refused := h.receive(w, r, inFlight); refused != nil {
			h.heartbeats.WithLabelValues(refused.cause.name).Inc()
			h.opts.Logger.Debug("refused a heartbeat", "from", r.RemoteAddr, "cause", refused.cause.name, "error", refused.message)
			refused.write(w)
			return
		}
		accepted.Inc()
		respond.Within(w, responseTimeout)
		w.WriteHeader(http.StatusNoContent)
	})
}

func (h *Hub) receive(w http.ResponseWriter, r *http.Request, inFlight slots) *refusal {
	// An unauthenticated request takes no slot, and its body is not parsed.
	if refused := h.authenticateAgent(r); refused != nil {
		return refused
	}
	if refused := inFlight.take(); refused != nil {
		return refused
	}
	defer inFlight.release()
	return h.heartbeatBodies.read(w, r, func(body []byte) *refusal {
		d := <-h.decoders
		defer func() { h.decoders <- d }()
		heartbeat, refused := d.decode(body)
		if refused != nil {
			return refused
		}
		if h.opts.ClientAuthorities != nil && !namesNode(r.TLS.VerifiedChains[0][0], heartbeat.Node.Name) {
			return refuse(wrongNode, "the client certificate is not made out to the node %.80q", heartbeat.Node.Name)
		}
		return h.store.apply(heartbeat, h.arrival(time.Now()))
	})
}
