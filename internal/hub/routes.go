package hub

import (
	"fmt"
	"net/http"
	"time"

	"jiffymon/internal/respond"
)

const (
	// queueTimeout is how long a request waits for a route that is busy.
	queueTimeout = time.Second
	// responseTimeout is how long a client may take to read an answer.
	responseTimeout = 30 * time.Second
)

// Handler returns every route. All but the probes need a token or a client
// certificate, if the options name either. The server must limit how long a
// client may take to send a request.
func (h *Hub) Handler() http.Handler {
	mux := h.feeds(h.requireReader)
	read := func(serve http.HandlerFunc) http.Handler { return h.requireReader(limit(readsInFlight, serve)) }
	readLarge := func(serve http.HandlerFunc) http.Handler { return h.requireReader(limit(largeReadsInFlight, serve)) }
	mux.Handle("POST /api/v1/heartbeat", h.heartbeatHandler())
	mux.Handle("GET /api/v1/nodes", readLarge(serveList(h, func(v *view) *table[*nodeRow] { return v.nodes })))
	mux.Handle("GET /api/v1/apps", read(serveList(h, func(v *view) *table[*appRow] { return v.apps })))
	mux.Handle("GET /api/v1/queues", read(serveList(h, func(v *view) *table[*queueRow] { return v.queues })))
	mux.Handle("GET /metrics", readLarge(h.metricsHandler().ServeHTTP))
	if h.opts.Page != nil {
		mux.Handle("GET /{$}", read(h.opts.Page.ServeHTTP))
	}
	// A page of another site must not post to a hub on the browser's own machine.
	return http.NewCrossOriginProtection().Handler(mux)
}

// FeedsHandler returns the schedulers' feeds and the probes, open to anyone.
func (h *Hub) FeedsHandler() http.Handler {
	return http.NewCrossOriginProtection().Handler(h.feeds(func(open http.Handler) http.Handler { return open }))
}

func (h *Hub) feeds(guard func(http.Handler) http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("POST /extender/filter", guard(limit(readsInFlight, h.extenderHandler(h.answerFilter))))
	mux.Handle("POST /extender/prioritize", guard(limit(readsInFlight, h.extenderHandler(h.answerPrioritize))))
	mux.Handle("GET /watcher", guard(limit(largeReadsInFlight, h.watcher)))
	mux.Handle("GET /watcher/health", guard(limit(readsInFlight, h.watcherHealth)))
	// A hub that has heard from no node is ready, or no heartbeat would be routed to it.
	mux.HandleFunc("GET /readyz", h.probe)
	mux.HandleFunc("GET /healthz", h.probe)
	return mux
}

func (h *Hub) probe(w http.ResponseWriter, _ *http.Request) {
	respond.Within(w, responseTimeout)
	respond.Health(w, h.Alive(), "the hub's view of the cluster is no longer renewed")
}

// slots bound the requests that a route works on.
type slots chan struct{}

// take waits for a slot, which the caller must release.
func (s slots) take() *refusal {
	select {
	case s <- struct{}{}:
		return nil
	default:
	}
	select {
	case s <- struct{}{}:
		return nil
	case <-time.After(queueTimeout):
		return refuse(busy, "too many requests in flight: the limit is %d", cap(s))
	}
}

func (s slots) release() { <-s }

func limit(inFlight int, serve http.HandlerFunc) http.Handler {
	s := make(slots, inFlight)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refused := s.take(); refused != nil {
			refused.write(w)
			return
		}
		defer s.release()
		respond.Within(w, responseTimeout)
		serve(w, r)
	})
}

// A cause is why a request is refused.
type cause struct {
	name   string
	status int
}

var (
	malformed       = cause{"malformed", http.StatusBadRequest}
	invalid         = cause{"invalid", http.StatusBadRequest}
	unauthenticated = cause{"unauthenticated", http.StatusUnauthorized}
	wrongNode       = cause{"wrong_node", http.StatusForbidden}
	unknownNode     = cause{"unknown_node", http.StatusNotFound}
	replayed        = cause{"replayed", http.StatusConflict}
	outOfOrder      = cause{"out_of_order", http.StatusConflict}
	conflict        = cause{"conflict", http.StatusConflict}
	oversized       = cause{"oversized", http.StatusRequestEntityTooLarge}
	full            = cause{"full", http.StatusTooManyRequests}
	busy            = cause{"busy", http.StatusServiceUnavailable}
)

// A refusal is an error response. The refused request has changed no figure.
type refusal struct {
	cause   cause
	message string
}

func refuse(c cause, format string, args ...any) *refusal {
	return &refusal{c, fmt.Sprintf(format, args...)}
}

func (r *refusal) write(w http.ResponseWriter) {
	switch r.cause {
	case unauthenticated:
		w.Header().Add("WWW-Authenticate", `Bearer realm="jiffymon"`)
		w.Header().Set("Connection", "close") // a renewed certificate needs a new handshake
	case busy:
		w.Header().Set("Retry-After", "1")
	}
	respond.Within(w, responseTimeout)
	respond.JSON(w, r.cause.status, map[string]string{"error": r.message, "cause": r.cause.name})
}
