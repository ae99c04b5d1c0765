package main

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"jiffymon/internal/metrictest"
)

func TestASilentServerTimesOutAndItsHandshakesDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, err := new(remoteAccess).open(&app{}, "https://localhost")
		if err != nil {
			t.Fatal(err)
		}
		open := metrictest.Silence(t, remote.Client.Transport.(*http.Transport))
		for range 100 {
			if err := remote.Get(t.Context(), "snapshot", nil, nil); err == nil || !strings.Contains(err.Error(), "no answer in 10s") {
				t.Fatalf("got %v", err)
			}
		}
		if synctest.Wait(); open.Load() > 2 {
			t.Errorf("%d connections are open", open.Load())
		}
	})
}
