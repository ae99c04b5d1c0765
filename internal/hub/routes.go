package hub

import (
	"fmt"
	"net/http"
	"time"

	"jiffymon/internal/console"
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
	read := func(inFlight int, serve route) route { return h.requireReader(limit(inFlight, serve)) }
	mux.Handle("POST /api/v1/heartbeat", h.heartbeatRoute())
	mux.Handle("GET /api/v1/nodes", read(largeReadsInFlight, serveList(h, func(v *view) *table[*nodeRow] { return v.nodes })))
	mux.Handle("GET /api/v1/apps", read(readsInFlight, serveList(h, func(v *view) *table[*appRow] { return v.apps })))
	mux.Handle("GET /api/v1/queues", read(readsInFlight, serveList(h, func(v *view) *table[*queueRow] { return v.queues })))
	mux.Handle("GET /api/v1/findings", read(largeReadsInFlight, h.listFindings))
	mux.Handle("GET /api/v1/placement", read(readsInFlight, h.servePlacement))
	mux.Handle("GET /api/v1/containers", read(maxRelayed, h.serveContainers))
	mux.Handle("POST /api/v1/containers", h.requireAgent(limit(readsInFlight, h.receiveContainers)))
	mux.Handle("GET /metrics", read(largeReadsInFlight, routeOf(h.metricsHandler())))
	if h.opts.Archive != nil {
		mux.Handle("POST /api/v1/usage", h.requireAgent(limit(uploadsInFlight, h.receiveUsage)))
		mux.Handle("GET /api/v1/usage", read(largeReadsInFlight, h.serveUsage))
		mux.Handle("GET /api/v1/advice", h.requireReader(routeOf(console.AdviceRoute(h.readUsage, h.opts.Logger))))
	}
	if h.opts.Page != nil {
		mux.Handle("GET /{$}", read(readsInFlight, routeOf(h.opts.Page)))
		mux.Handle("GET /ui/{file}", read(readsInFlight, routeOf(h.opts.Page)))
	}
	// A page of another site must not post to a hub on the browser's own machine.
	return http.NewCrossOriginProtection().Handler(mux)
}

// FeedsHandler returns the schedulers' feeds and the probes, open to anyone.
func (h *Hub) FeedsHandler() http.Handler {
	return http.NewCrossOriginProtection().Handler(h.feeds(func(open route) route { return open }))
}

func (h *Hub) feeds(guard func(route) route) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("POST /extender/filter", guard(limit(readsInFlight, h.extenderRoute(h.filter))))
	mux.Handle("POST /extender/prioritize", guard(limit(readsInFlight, h.extenderRoute(h.prioritize))))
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

// A route answers a request, or returns why it refuses to.
type route func(http.ResponseWriter, *http.Request) *refusal

func (serve route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	refused := serve(w, r)
	if refused == nil {
		return
	}
	switch refused.cause {
	case unauthenticated:
		w.Header().Add("WWW-Authenticate", `Bearer realm="jiffymon"`)
		w.Header().Set("Connection", "close") // a renewed certificate needs a new handshake
	case busy:
		w.Header().Set("Retry-After", "1")
	}
	respond.Within(w, responseTimeout)
	respond.JSON(w, refused.cause.status, map[string]string{"error": refused.message, "cause": refused.cause.name})
}

func routeOf(handler http.Handler) route {
	return func(w http.ResponseWriter, r *http.Request) *refusal {
		handler.ServeHTTP(w, r)
		return nil
	}
}

// limit bounds the requests that a route works on.
func limit(inFlight int, serve route) route {
	slots := make(chan struct{}, inFlight)
	return func(w http.ResponseWriter, r *http.Request) *refusal {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			respond.Within(w, responseTimeout)
			return serve(w, r)
		case <-time.After(queueTimeout):
			return refuse(busy, "too many requests in flight: the limit is %d", inFlight)
		}
	}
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
	silent          = cause{"silent", http.StatusGatewayTimeout}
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
