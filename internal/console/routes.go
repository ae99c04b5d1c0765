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
	"strconv"
	"time"

	"jiffymon/internal/history"
	"jiffymon/internal/query"
	"jiffymon/internal/respond"
)

const (
	timeout      = time.Minute
	inFlight     = 2
	defaultRange = time.Hour
	defaultLimit = 100
	maxLimit     = 1000
)

// A request has the parameters of any of the routes.
type request struct {
	query.Range
	limit int
}

func parseRequest(raw string, allowed []string) (q request, err error) {
	now := time.Now()
	if q.Range, err = query.Parse(raw, now, allowed); err != nil {
		return q, err
	}
	if q.limit = defaultLimit; q.Has("limit") {
		if q.limit, err = strconv.Atoi(q.Get("limit")); err != nil || q.limit < 1 || q.limit > maxLimit {
			return q, q.Invalid("limit", fmt.Sprint("a number from 1 to ", maxLimit))
		}
	}
	if q.Until.IsZero() || q.Until.After(now) {
		q.Until = now
	}
	return q, nil
}

// A refusal is an error that the client is told, with its status.
type refusal struct {
	status int
	error
}

// route returns a handler that answers in JSON.
func route(log *slog.Logger, answer func(context.Context, request) (any, error), parameters ...string) http.Handler {
	return respond.InTurn(inFlight, func(w http.ResponseWriter, r *http.Request) {
		q, err := parseRequest(r.URL.RawQuery, parameters)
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
	return route(log, func(ctx context.Context, q request) (any, error) {
		if source == nil {
			return nil, refusal{http.StatusNotFound, errors.New("this agent keeps no history: it needs --state-dir")}
		}
		t, err := TimelineOf(ctx, source, cmp.Or(q.Since, q.Until.Add(-defaultRange)), q.Until, q.Get("container"))
		if errors.Is(err, history.ErrNone) { // it has just started
			err = nil
		}
		return t, err
	}, "since", "until", "container")
}
