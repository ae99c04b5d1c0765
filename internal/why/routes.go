package why

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"time"

	"jiffymon/internal/history"
	"jiffymon/internal/query"
	"jiffymon/internal/respond"
	"jiffymon/metric"
	"jiffymon/publish"
)

const (
	// DefaultSpan is how far back a question reaches unless it says.
	DefaultSpan = time.Hour
	// inFlight bounds the requests on all these routes together. Each may decode a chunk.
	inFlight = 2
	// Decoding takes the agent's CPU, and a pack only its disk.
	decodeTimeout = time.Minute
	packTimeout   = time.Hour
	defaultLimit  = "100"
)

type routes struct {
	source history.Source
	log    *slog.Logger
	slots  chan struct{}
}

// AddRoutes adds /api/v1/history, /api/v1/history/pack and /api/v1/why. Without a source they answer 404.
func AddRoutes(mux *http.ServeMux, source history.Source, log *slog.Logger) {
	r := &routes{source, log, make(chan struct{}, inFlight)}
	mux.Handle("GET /api/v1/history", r.handle(decodeTimeout, r.snapshots, "container", "resolution", "limit"))
	mux.Handle("GET /api/v1/history/pack", r.handle(packTimeout, r.pack, "resolution"))
	mux.Handle("GET /api/v1/why", r.handle(decodeTimeout, r.why, "container"))
}

type request struct {
	Question
	limit int
	w     http.ResponseWriter
	body  *bufio.Writer // nil until the answer has begun
	end   time.Time
}

// begin starts the answer, if that has not been done. From then on an error can only break the connection.
func (r *request) begin(contentType string) *bufio.Writer {
	if r.body == nil {
		respond.SetHeaders(r.w, contentType)
		r.body = bufio.NewWriterSize(respond.Until(r.w, r.end), 64<<10)
	}
	return r.body
}

func (r *routes) handle(timeout time.Duration, serve func(context.Context, *request) error, parameters ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, in *http.Request) {
		fail := func(status int, message string) {
			respond.Within(w, respond.StallTimeout)
			respond.Error(w, status, message)
		}
		req := &request{w: w, end: time.Now().Add(timeout)}
		if r.source == nil {
			fail(http.StatusNotFound, "this agent keeps no history: it needs --state-dir")
			return
		} else if err := req.parse(in.URL.RawQuery, append([]string{"since", "until"}, parameters...)); err != nil {
			fail(http.StatusBadRequest, err.Error())
			return
		}
		select {
		case r.slots <- struct{}{}:
			defer func() { <-r.slots }()
		case <-time.After(respond.StallTimeout / 2):
			w.Header().Set("Retry-After", "1")
			fail(http.StatusServiceUnavailable, "too many requests in flight: the limit is "+strconv.Itoa(inFlight))
			return
		}
		ctx, cancel := context.WithDeadline(in.Context(), req.end)
		defer cancel()
		err := serve(ctx, req)
		_, unanswered := errors.AsType[UnansweredError](err)
		switch {
		case req.body != nil && (err != nil || req.body.Flush() != nil):
			panic(http.ErrAbortHandler) // the client must not take a part for the whole
		case unanswered, errors.Is(err, history.ErrNone):
			fail(http.StatusNotFound, err.Error())
		case err != nil && ctx.Err() != nil:
			fail(http.StatusServiceUnavailable, "that takes too long: ask for a shorter time")
		case err != nil:
			r.log.Error("cannot read the history", "error", err)
			fail(http.StatusInternalServerError, "cannot read the history: see the agent's log")
		}
	}
}

func (r *request) parse(raw string, allowed []string) error {
	now := time.Now()
	q, err := query.Parse(raw, now, allowed)
	if err != nil {
		return err
	}
	if r.Since, r.Until = q.Since, q.Until; !q.Has("since") {
		r.Since = cmp.Or(r.Until, now).Add(-DefaultSpan)
	}
	r.About, r.Resolution = q.Get("container"), history.Resolution(cmp.Or(q.Get("resolution"), string(history.Finest)))
	if r.limit, err = strconv.Atoi(cmp.Or(q.Get("limit"), defaultLimit)); err != nil || r.limit < 1 {
		return q.Invalid("limit", "a number from 1")
	}
	if !slices.Contains(history.Resolutions(), r.Resolution) {
		return q.Invalid("resolution", fmt.Sprint("one of ", history.Resolutions()))
	}
	return nil
}

func (r *routes) snapshots(ctx context.Context, req *request) error {
	separator, more := `{"snapshots":[`, false
	err := Snapshots(ctx, r.source, req.Question, func(s *metric.Snapshot) error {
		if more = req.limit == 0; more {
			return history.ErrStop
		}
		req.begin("application/json").WriteString(separator)
		separator, req.limit = ",", req.limit-1
		return publish.WriteJSON(req.body, s)
	})
	if err == nil {
		fmt.Fprintf(req.body, "],\"more\":%t}\n", more)
	}
	return err
}

func (r *routes) pack(ctx context.Context, req *request) error {
	_, _, err := history.Pack(ctx, lazyWriter(func() io.Writer { return req.begin("application/jsonl") }), r.source, req.Query)
	return err
}

// A lazyWriter gets its writer when there is something to write.
type lazyWriter func() io.Writer

func (w lazyWriter) Write(p []byte) (int, error) { return w().Write(p) }

func (r *routes) why(ctx context.Context, req *request) error {
	report, err := Ask(ctx, r.source, req.Question)
	if err == nil {
		respond.Within(req.w, respond.StallTimeout)
		respond.JSON(req.w, http.StatusOK, report)
	}
	return err
}
