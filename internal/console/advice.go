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
	turn   chan struct{} // whoever holds it may use the rest
	advice *advise.Advice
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

func (a *adviser) current(ctx context.Context) (*advise.Advice, time.Time, error) {
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return nil, time.Time{}, ctx.Err()
	}
	if a.advice != nil {
		return a.advice, a.made, nil
	}
	began := time.Now()
	advice, err := advise.Advise(advise.PastOf(a.source, usage.Query{Since: began.AddDate(0, 0, -adviceDays)}), advise.Options{Risk: adviceRisk})
	if errors.Is(err, usage.ErrTooMuch) {
		return nil, began, refusal{http.StatusUnprocessableEntity, errors.New("there are too many workloads for this page: use jiffymon advise")}
	} else if err != nil {
		return nil, began, err
	}
	a.advice, a.made = advice, began
	time.AfterFunc(max(2*time.Second, adviceKeptFor*time.Since(began)), func() {
		a.turn <- struct{}{}
		a.advice = nil
		<-a.turn
	})
	return advice, began, nil
}

func (a *adviser) answer(ctx context.Context, q query) (any, error) {
	key, descending := strings.CutPrefix(q.Get("sort"), "-")
	if _, known := new(advise.Workload).Figure(key); !known && key != "name" && q.Has("sort") {
		return nil, refusal{http.StatusBadRequest, errors.New("sort: want name or the key of a figure, after a - for the greatest first")}
	}
	advice, made, err := a.current(ctx)
	if err != nil {
		return nil, err
	}
	type row struct {
		*advise.Workload
		rank metric.Value
	}
	var rows []row
	filter, queue := table.NewFilter(q.Get("q")), q.Get("queue")
	for _, w := range advice.Workloads {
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
	page := advicePage{advice, made.UTC(), adviceDays, len(rows), []*advise.Workload{}}
	for _, r := range rows[:min(len(rows), q.limit)] {
		page.Workloads = append(page.Workloads, r.Workload)
	}
	return page, nil
}
