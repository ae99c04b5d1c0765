// Package console answers the questions of the web page: what happened over some time,
// what ended, and what workloads should ask for. Each answer is small enough to draw,
// however large the node or the cluster is.
package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"jiffymon/internal/config"
	"jiffymon/internal/history"
	"jiffymon/internal/respond"
)

const (
	timeout      = time.Minute
	inFlight     = 2
	defaultRange = time.Hour
	defaultLimit = 100
	maxLimit     = 1000
)

// A query has the parameters of any of the routes.
type query struct {
	url.Values
	since, until time.Time
	limit        int
}

func parseQuery(raw string, allowed []string) (q query, err error) {
	if q.Values, err = url.ParseQuery(raw); err != nil {
		return q, fmt.Errorf("malformed query: %w", err)
	}
	now := time.Now()
	times := config.Time(now)
	q.limit = defaultLimit
	for name := range q.Values {
		text, want := q.Get(name), times.Accepts
		switch {
		case !slices.Contains(allowed, name):
			return q, fmt.Errorf("unknown parameter %.40q: want one of %v", name, allowed)
		case name == "since":
			q.since, err = times.Parse(text)
		case name == "until":
			q.until, err = times.Parse(text)
		case name == "limit":
			if q.limit, err = strconv.Atoi(text); q.limit < 1 || q.limit > maxLimit {
				err, want = strconv.ErrRange, fmt.Sprint("a number from 1 to ", maxLimit)
			}
		}
		if err != nil {
			return q, fmt.Errorf("%s=%.40q: want %s", name, text, want)
		}
	}
	if q.until.IsZero() || q.until.After(now) {
		q.until = now
	}
	return q, nil
}

// A refusal is an error that the client is told, with its status.
type refusal struct {
	status int
	error
}

// route returns a handler that answers in JSON.
func route(log *slog.Logger, answer func(context.Context, query) (any, error), parameters ...string) http.Handler {
	return respond.InTurn(inFlight, func(w http.ResponseWriter, r *http.Request) {
		q, err := parseQuery(r.URL.RawQuery, parameters)
		if err != nil {
			respond.Error(w, http.StatusBadRequest, err.Error())
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		body, err := answer(ctx, q)
		respond.Within(w, respond.StallTimeout)
		switch refused, isRefusal := errors.AsType[refusal](err); {
		case err == nil:
			respond.JSON(w, http.StatusOK, body)
		case isRefusal:
			respond.Error(w, refused.status, refused.Error())
		case ctx.Err() != nil:
			respond.Error(w, http.StatusServiceUnavailable, "that takes too long: ask for a shorter time")
		default:
			log.Error("cannot answer", "route", r.URL.Path, "error", err)
			respond.Error(w, http.StatusInternalServerError, "the stored data cannot be read: see the log")
		}
	})
}

// TimelineRoute returns /api/v1/timeline. Without a source it answers 404.
func TimelineRoute(source history.Source, log *slog.Logger) http.Handler {
	return route(log, func(ctx context.Context, q query) (any, error) {
		if source == nil {
			return nil, refusal{http.StatusNotFound, errors.New("this agent keeps no history: it needs --state-dir")}
		}
		t, err := TimelineOf(ctx, source, cmp.Or(q.since, q.until.Add(-defaultRange)), q.until, q.Get("container"))
		if errors.Is(err, history.ErrNone) { // it has just started
			err = nil
		}
		return t, err
	}, "since", "until", "container")
}
