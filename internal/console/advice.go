package console

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"jiffymon/internal/advise"
	"jiffymon/internal/usage"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

const (
	adviceRisk = 0.01
	adviceDays = 28
	// Advice is kept for so many times as long as it took, so that pages cannot keep a core busy.
	adviceKeptFor = 30
)

// An adviser keeps the advice for all workloads for a while.
type adviser struct {
	source usage.Source
	turn   chan struct{} // whoever holds it may use last
	last   *outcome
}

type outcome struct {
	advice *advise.Advice
	err    error
	made   time.Time
}

type advicePage struct {
	*advise.Advice
	Time      time.Time          `json:"time"`
	Days      int                `json:"days"`
	Total     int                `json:"total"`
	Workloads []*advise.Workload `json:"workloads"`
}

// AdviceRoute returns /api/v1/advice.
func AdviceRoute(source usage.Source, log *slog.Logger) http.Handler {
	a := &adviser{source: source, turn: make(chan struct{}, 1)}
	return route(log, a.answer, "workload", "queue", "q", "sort", "limit")
}

// current goes on with a calculation whose reader has left, since the next one will want it.
func (a *adviser) current(ctx context.Context) (*outcome, error) {
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if a.last == nil {
		o := &outcome{made: time.Now()}
		o.advice, o.err = advise.Advise(advise.PastOf(a.source, usage.Query{Since: o.made.AddDate(0, 0, -adviceDays)}), advise.Options{Risk: adviceRisk})
		if a.last = o; errors.Is(o.err, usage.ErrTooMuch) {
			o.err = refusal{http.StatusUnprocessableEntity, errors.New("there are too many workloads for this page: use jiffymon advise")}
		}
		time.AfterFunc(max(2*time.Second, adviceKeptFor*time.Since(o.made)), func() {
			a.turn <- struct{}{}
			a.last = nil
			<-a.turn
		})
	}
	return a.last, a.last.err
}

func (a *adviser) answer(ctx context.Context, q request) (any, error) {
	key, descending := strings.CutPrefix(q.Get("sort"), "-")
	if _, known := new(advise.Workload).Figure(key); !known && key != "name" && q.Has("sort") {
		return nil, refusal{http.StatusBadRequest, errors.New("sort: want name or the key of a figure, after a - for the greatest first")}
	}
	o, err := a.current(ctx)
	if err != nil {
		return nil, err
	}
	type row struct {
		*advise.Workload
		rank metric.Value
	}
	var rows []row
	filter, queue := table.NewFilter(q.Get("q")), q.Get("queue")
	for _, w := range o.advice.Workloads {
		if (!q.Has("workload") || w.Name == q.Get("workload")) && (queue == "" || w.Queue == queue || w.Runtime == metric.YARN && strings.HasPrefix(w.Queue, queue+".")) &&
			filter.Matches(w.Name, w.Queue, string(w.Runtime)) {
			rank, _ := w.Figure(key)
			if !descending {
				rank = rank.Mul(metric.Of(-1)) // what is unavailable stays last
			}
			rows = append(rows, row{w, rank})
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int {
		if key == "name" && descending {
			return strings.Compare(b.Name, a.Name)
		} else if key == "name" {
			return strings.Compare(a.Name, b.Name)
		}
		return table.Descending(a.rank, b.rank)
	})
	page := advicePage{o.advice, o.made.UTC(), adviceDays, len(rows), []*advise.Workload{}}
	for _, r := range rows[:min(len(rows), q.limit)] {
		page.Workloads = append(page.Workloads, r.Workload)
	}
	return page, nil
}
