package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/nodetest"
	"jiffymon/internal/task"
)

const probeRequest = "GET /healthz HTTP/1.1\r\nHost: agent\r\n\r\n"

// servePipes serves with a limit of connections. /slow answers at length.
func servePipes(t *testing.T, limit int, serve ServeFunc) metrictest.Pipes {
	pipes, mux := make(metrictest.Pipes), http.NewServeMux()
	mux.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/slow", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 16<<10)) })
	done := make(chan error)
	go func() {
		done <- task.Run(t.Context(), func(ctx context.Context, g *task.Group) error {
			Start(g, slog.New(slog.DiscardHandler), pipes, limit, mux, serve)
			<-ctx.Done()
			return nil
		})
	}()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return pipes
}

func readAnswer(conn net.Conn) error {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// stillOpen counts the connections that the server has not closed.
func stillOpen(conns []net.Conn) (n int) {
	synctest.Wait()
	for _, conn := range conns {
		if conn.SetDeadline(time.Time{}) == nil { // a pipe refuses this once either end is closed
			n++
		}
	}
	return n
}

func TestConnectionsThatDoNothingMakeRoom(t *testing.T) {
	const limit = 16
	for name, c := range map[string]struct {
		sends       string
		reads, busy bool
	}{
		"kept alive":          {sends: probeRequest, reads: true},
		"silent":              {},
		"half a request":      {sends: probeRequest[:20]},
		"a body that is late": {sends: "POST /healthz HTTP/1.1\r\nHost: agent\r\nContent-Length: 9\r\n\r\n"},
		"a short answer":      {sends: probeRequest},
		"a long answer":       {sends: "GET /slow HTTP/1.1\r\nHost: agent\r\n\r\n", busy: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pipes, start := servePipes(t, limit, (*http.Server).Serve), time.Now()
				scrape := pipes.Send(t, "GET /slow HTTP/1.1\r\nHost: agent\r\n\r\n")
				conns := []net.Conn{scrape}
				for range 4 * limit {
					synctest.Wait()
					conns = append(conns, pipes.Send(t, c.sends))
					if c.reads {
						if err := readAnswer(conns[len(conns)-1]); err != nil {
							t.Fatal(err)
						}
					}
				}
				if open := stillOpen(conns); open != limit {
					t.Errorf("%d connections are open", open)
				}
				if err := readAnswer(pipes.Send(t, probeRequest)); err != nil || time.Since(start) > 0 {
					t.Errorf("the probe ends after %v with: %v", time.Since(start), err)
				}
				if err := readAnswer(scrape); err != nil && !c.busy {
					t.Errorf("an answer was cut short although others were idle: %v", err)
				}
			})
		})
	}
}

func TestStalledHandshakesMakeRoomAndSpareAClientThatIsKeptAlive(t *testing.T) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	trust := donor.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	trust.ServerName = "127.0.0.1"
	synctest.Test(t, func(t *testing.T) {
		pipes := servePipes(t, 16, func(s *http.Server, l net.Listener) error { return s.Serve(tls.NewListener(l, donor.TLS)) })
		start, regular := time.Now(), tls.Client(pipes.Send(t, ""), trust)
		probe := func(conn net.Conn) {
			t.Helper()
			_, err := io.WriteString(conn, probeRequest)
			if err = errors.Join(err, readAnswer(conn)); err != nil || time.Since(start) > 0 {
				t.Errorf("the probe ends after %v with: %v", time.Since(start), err)
			}
		}
		probe(regular)
		for range 64 {
			pipes.Send(t, "\x16\x03\x01\x02\x00") // the header of a record that never comes
			synctest.Wait()
		}
		probe(tls.Client(pipes.Send(t, ""), trust))
		probe(regular)
	})
}

func TestABodyThatWasRefusedDoesNotCountAsUnfinished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 100 << 10
		pipes := servePipes(t, 100, (*http.Server).Serve)
		var conns []net.Conn
		for range 2 * maxPendingBytes / size {
			conn := pipes.Send(t, fmt.Sprintf("POST /healthz HTTP/1.1\r\nHost: hub\r\nContent-Length: %d\r\n\r\n%*s", size, size, ""))
			if conns = append(conns, conn); readAnswer(conn) != nil {
				t.Fatal("no answer")
			}
		}
		if open := stillOpen(conns); open != len(conns) {
			t.Errorf("%d of %d connections are open", open, len(conns))
		}
	})
}

func TestUnfinishedRequestsDoNotFillMemory(t *testing.T) {
	for name, end := range map[string]string{"a header with no end": "", "a body that never comes": "Content-Length: 9\r\n\r\n"} {
		t.Run(name, func(t *testing.T) {
			nodetest.Capped(t, 96, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var header strings.Builder // in the form that costs the most to hold
					header.WriteString("GET /healthz HTTP/1.1\r\nHost: agent\r\n")
					for i := 0; header.Len() < 30<<10; i++ {
						fmt.Fprintf(&header, "%x:\n", i)
					}
					pipes := servePipes(t, 10_000, (*http.Server).Serve)
					for range 400 {
						pipes.Send(t, header.String()+end)
					}
					if err := readAnswer(pipes.Send(t, probeRequest)); err != nil {
						t.Error(err)
					}
				})
			})
		})
	}
}
