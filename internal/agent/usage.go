package agent

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"jiffymon/internal/respond"
	"jiffymon/internal/usage"
	"jiffymon/metric"
)

// startUsage sums up what workloads use, for advice and for hubs.
func (a *agent) startUsage() (err error) {
	if a.usage, err = usage.NewRecorder(a.Ledger.Dir, a.env.Log); err != nil {
		return err
	}
	a.group.AtExit(func() error { a.usage.Close(); return nil })
	a.Heartbeat.Summaries = a.usage
	a.Handler.Collectors = append(a.Handler.Collectors, prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "jiffymon_usage_dropped_total", Help: "Records and batches that the summaries of workloads lack, because the disk was full, failed or was too slow.",
	}, func() float64 { return float64(a.usage.Dropped()) }))
	return nil
}

// recordUsage must be called just before the monitor runs, since it ends only when that has.
func (a *agent) recordUsage() {
	snapshots := a.sampler.Monitor.Subscribe()
	a.group.Go(func(context.Context) { a.usage.Run(a.sampler.Monitor, snapshots) })
}

func (a *agent) summaries() usage.Source { return usage.OfNode(a.usage.Batches, a.finishedRecords) }

// finishedRecords implements [usage.Records].
func (a *agent) finishedRecords(visit func(*metric.Record) error) error {
	const page = 250
	for seq := uint64(0); ; {
		records, err := a.ledger.After(seq, page)
		for i := 0; i < len(records) && err == nil; i++ {
			seq, err = records[i].Seq, visit(&records[i])
		}
		if err != nil || len(records) == 0 {
			return err
		}
	}
}

// addUsageRoutes adds /api/v1/usage and /api/v1/running.
func (a *agent) addUsageRoutes(mux *http.ServeMux) {
	const timeout = 5 * time.Minute
	mux.Handle("GET /api/v1/usage", respond.InTurn(1, func(w http.ResponseWriter, r *http.Request) {
		q, err := usage.ParseQuery(r.URL.RawQuery)
		if err != nil {
			respond.Error(w, http.StatusBadRequest, err.Error())
			return
		}
		respond.SetHeaders(w, usage.ContentType)
		err = usage.Write(respond.Until(w, time.Now().Add(timeout)), a.summaries(), q)
		if err != nil && r.Context().Err() == nil {
			a.env.Log.Warn("cannot serve the summaries of workloads", "error", err)
		}
	}))
	mux.Handle("GET /api/v1/running", respond.InTurn(2, func(w http.ResponseWriter, r *http.Request) {
		if records, err := a.sampler.Monitor.Running(r.Context()); err == nil { // or else the client has left
			respond.SetHeaders(w, "application/json")
			out := bufio.NewWriter(respond.Until(w, time.Now().Add(timeout)))
			_ = respond.List(out, struct{}{}, "running", slices.Values(records), func(r metric.Record) ([]byte, error) { return json.Marshal(r) })
			out.Flush()
		}
	}))
}
