package publish

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

func TestASnapshotThatCannotBeRelayedIsLoggedOnce(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) }))
	defer proxy.Close()
	for want, s := range map[string]*metric.Snapshot{
		"status 413":        metrictest.Busy(1),
		"larger than 8 MiB": {Containers: make([]metric.Container, 10_000)},
	} {
		var log strings.Builder
		sender, err := NewHeartbeatSender(nil, HeartbeatOptions{URLs: []string{proxy.URL}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		if err != nil {
			t.Fatal(err)
		}
		for range 3 {
			sender.receivers[0].relay(t.Context(), s)
		}
		if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, want) {
			t.Errorf("want %q once in\n%s", want, got)
		}
	}
}

func TestAGuardedSnapshotIsNotRelayed(t *testing.T) {
	for withheld, want := range map[bool]int32{false: 2, true: 1} {
		var posts atomic.Int32
		hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			posts.Add(1)
			w.Header().Set(metric.WantsSnapshotHeader, "1")
		}))
		defer hub.Close()
		sender, err := NewHeartbeatSender(nil, HeartbeatOptions{URLs: []string{hub.URL}, WithholdSnapshots: withheld})
		if err != nil {
			t.Fatal(err)
		}
		if sender.receivers[0].send(t.Context(), metrictest.Busy(1)); posts.Load() != want {
			t.Errorf("withheld %v: %d posts", withheld, posts.Load())
		}
	}
}
