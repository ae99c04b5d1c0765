package main

import (
	"io"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/metrictest"
)

func TestAClientThatNeverReadsIsCutOffOnRoutesWithNoDeadlineOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, pipes := newGroup(t.Context()), make(metrictest.Pipes)
		serveHTTP(g, slog.New(slog.DiscardHandler), pipes, maxConnections, http.NotFoundHandler(), (*http.Server).Serve)
		conn := pipes.Send(t, "GET / HTTP/1.1\r\nHost: agent\r\n\r\n")
		time.Sleep(11 * time.Second)
		if answer, err := io.ReadAll(conn); len(answer) > 0 || err != nil {
			t.Errorf("the server was still waiting to send %q: %v", answer, err)
		}
		if err := g.finish(); err != nil {
			t.Error(err)
		}
	})
}
