package server

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestAClientThatNeverReadsIsCutOffOnRoutesWithNoDeadlineOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipes := servePipes(t, MaxConnections, (*http.Server).Serve)
		conn := pipes.Send(t, "GET / HTTP/1.1\r\nHost: agent\r\n\r\n")
		time.Sleep(11 * time.Second)
		if answer, err := io.ReadAll(conn); len(answer) > 0 || err != nil {
			t.Errorf("the server was still waiting to send %q: %v", answer, err)
		}
	})
}
