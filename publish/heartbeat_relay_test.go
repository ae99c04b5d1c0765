package publish

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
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
