package main

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"

	"jiffymon/metric"
)

// A lockedBuffer can be read while a command writes to it.
type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until", what)
		}
	}
}

// background starts a process that ends with the test.
func background(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
	})
	return cmd
}

func testBinary(t *testing.T) string {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return self
}

// A serverProcess is jiffymon, serving in a process of its own.
type serverProcess struct {
	cmd    *exec.Cmd
	url    string
	stderr lockedBuffer
}

var loggedAddress = regexp.MustCompile(`listening.*?(127\.0\.0\.1:\d+)`)

// startServer runs a command that listens, on a free port, until it is ready.
func startServer(t *testing.T, args ...string) *serverProcess {
	t.Helper()
	s := &serverProcess{cmd: exec.Command(testBinary(t), append(args, "--listen=127.0.0.1:0")...)}
	s.start(t)
	return s
}

func (s *serverProcess) start(t *testing.T) {
	t.Helper()
	s.cmd.Env, s.cmd.Stderr = append(os.Environ(), asCommand+"=1"), &s.stderr
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.stderr.String())
		}
	})
	background(t, s.cmd)
	eventually(t, "it listens", func() bool { return loggedAddress.MatchString(s.stderr.String()) })
	s.url = "http://" + loggedAddress.FindStringSubmatch(s.stderr.String())[1]
	eventually(t, "it is ready", func() bool {
		status, _ := s.get(t, "/readyz")
		return status == http.StatusOK
	})
}

func (s *serverProcess) get(t *testing.T, path string) (status int, body string) {
	t.Helper()
	return ask(t, http.DefaultClient, s.url+path, "")
}

func (s *serverProcess) latest(t *testing.T) *metric.Snapshot {
	t.Helper()
	_, body := s.get(t, "/api/v1/snapshot")
	return &snapshots(t, body)[0]
}

// ask sends a GET with a bearer token, if there is one.
func ask(t *testing.T, client *http.Client, url, token string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(data)
}

// stop sends SIGTERM and expects a clean exit.
func (s *serverProcess) stop(t *testing.T) {
	t.Helper()
	if err := s.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	overdue := time.AfterFunc(time.Minute, func() { _ = s.cmd.Process.Kill() })
	defer overdue.Stop()
	if err := s.cmd.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
}
