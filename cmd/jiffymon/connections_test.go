package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"jiffymon/internal/server"
)

// probe asks for /healthz on an open connection, and reads the whole answer.
func probe(conn net.Conn) error {
	fmt.Fprint(conn, "GET /healthz HTTP/1.1\r\nHost: agent\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

func TestTheProbeAnswersPastTheLimitOfConnections(t *testing.T) {
	needLinux(t)
	for name, script := range map[string]string{
		"an agent":                   `exec "$0" agent --discover=none "$1"`,
		"a hub with few descriptors": `ulimit -n 100; exec "$0" hub "$1"`,
	} {
		t.Run(name, func(t *testing.T) {
			process := &serverProcess{cmd: exec.Command("sh", "-c", script, testBinary(t), "--listen=127.0.0.1:0")}
			process.cmd.Env, process.cmd.Stderr = append(os.Environ(), asCommand+"=1"), &process.stderr
			background(t, process.cmd)
			process.waitForLog(t, "listening")
			var conns []net.Conn
			for range server.MaxConnections + 50 {
				conn, err := net.Dial("tcp", loggedAddress.FindStringSubmatch(process.stderr.String())[1])
				if err != nil {
					t.Fatal(err)
				}
				defer conn.Close()
				_ = conn.SetDeadline(time.Now().Add(time.Minute)) // half the time for which an idle one is kept
				if err := probe(conn); err != nil {
					t.Fatalf("with %d idle connections: %v", len(conns), err)
				}
				conns = append(conns, conn)
			}
			if _, err := conns[0].Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Error("the oldest connection is still open")
			}
		})
	}
}
