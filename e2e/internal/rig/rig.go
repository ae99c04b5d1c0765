// Package rig runs real programs for the end-to-end suites. Whatever it starts
// listens on loopback and ends with the test that started it.
package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// patience is how long anything may take. It is generous because it is only
// ever used up by a test that fails.
const patience = 2 * time.Minute

// Root returns the repository's top directory.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "e2e", "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("the working directory is outside the repository")
	return ""
}

// Binary returns the path of jiffymon: $JIFFYMON_BIN, which the make targets
// set, or else a fresh build.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("JIFFYMON_BIN"); path != "" {
		return path
	}
	path := filepath.Join(t.TempDir(), "jiffymon")
	build := exec.Command("go", "build", "-C", Root(t), "-o", path, "./cmd/jiffymon")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build jiffymon: %v\n%s", err, out)
	}
	return path
}

// Command returns a command that runs jiffymon, free of the caller's
// JIFFYMON_* and OTEL_* variables. Append to its Env to set some.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "JIFFYMON_") && !strings.HasPrefix(variable, "OTEL_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	if choice := os.Getenv("JIFFYMON_TEST_EBPF"); choice != "" {
		cmd.Env = append(cmd.Env, "JIFFYMON_EBPF="+choice)
	}
	return cmd
}

// A Server is a process that serves HTTP.
type Server struct {
	*Process
	Addr string // host:port
	URL  string // with no trailing slash
}

// Serve starts cmd, an agent or a hub from [Command], with --listen set to a
// free address, and waits until it is ready.
func Serve(t testing.TB, cmd *exec.Cmd) *Server {
	t.Helper()
	addr := FreeAddr(t)
	cmd.Args = append(cmd.Args, "--listen", addr)
	return serve(t, cmd, addr, "/readyz")
}

func serve(t testing.TB, cmd *exec.Cmd, addr, readyPath string) *Server {
	t.Helper()
	s := &Server{Process: Start(t, cmd), Addr: addr, URL: "http://" + addr}
	WaitFor(t, s.name+" to be ready", func() error {
		if s.Exited() {
			t.Fatalf("%s ended before it was ready: %v", s.name, s.Wait())
		}
		_, err := Get(s.URL + readyPath)
		return err
	})
	return s
}

// FreeAddr returns a loopback address on which nothing listens.
func FreeAddr(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// WaitFor calls check until it returns nil. After two minutes it fails the test
// with check's last error.
func WaitFor(t testing.TB, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

// Get returns the body at url. Any status but 200 is an error.
func Get(url string) ([]byte, error) {
	client := http.Client{Timeout: 30 * time.Second}
	response, err := client.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %.300s", url, response.Status, body)
	}
	return body, err
}

// GetJSON decodes the body at url into v.
func GetJSON(url string, v any) error {
	body, err := Get(url)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, v)
}

// WriteFile writes a file in a directory of the test's own, and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
