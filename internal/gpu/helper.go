package gpu

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"jiffymon/internal/kernel"
	"jiffymon/metric"
)

const (
	helperName = "jiffymon-nvml"
	// maxMessageBytes has room for 50,000 processes.
	maxMessageBytes = 4 << 20
)

// A helper is one run of the helper program.
type helper struct {
	requests *os.File
	messages chan message // closed when its output ends
	stop     context.CancelFunc

	exited chan struct{} // the rest may be read once this is closed
	state  *os.ProcessState
	stderr firstLine
}

// findHelper returns the first of the usual places that has the helper, or the last.
func findHelper() string {
	if self, err := os.Executable(); err == nil {
		beside := filepath.Join(filepath.Dir(self), helperName)
		if _, err := os.Stat(beside); err == nil {
			return beside
		}
	}
	return "/usr/libexec/jiffymon/" + helperName
}

// startHelper starts the program at path, which is killed when ctx ends.
func startHelper(ctx context.Context, path string, detach bool) (*helper, *Fault) {
	stdin, requests, err := os.Pipe()
	if err != nil {
		return nil, cannotStart(path, err)
	}
	defer stdin.Close()
	replies, stdout, err := os.Pipe()
	if err != nil {
		requests.Close()
		return nil, cannotStart(path, err)
	}
	defer stdout.Close()

	h := &helper{requests: requests, messages: make(chan message), exited: make(chan struct{})}
	ctx, h.stop = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() {
		requests.Close()
		replies.Close()
	})
	cmd := exec.CommandContext(ctx, path)
	// Our own environment may hold credentials.
	cmd.Env = []string{"GOMAXPROCS=1", "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &h.stderr
	if detach {
		cmd.Args, cmd.Stderr = append(cmd.Args, DetachFlag), nil
	}
	if err := startUnprivileged(cmd); err != nil {
		h.stop()
		return nil, cannotStart(path, err)
	}
	go func() {
		_ = cmd.Wait() // the state says how it ended
		h.state = cmd.ProcessState
		close(h.exited)
	}()
	go h.listen(ctx, replies)
	if detach {
		<-h.exited
	}
	return h, nil
}

func cannotStart(path string, err error) *Fault {
	fault := &Fault{kernel.Reason(err), fmt.Sprintf("cannot start the helper: %v", err)}
	if _, statErr := os.Stat(path); statErr == nil && errors.Is(err, fs.ErrNotExist) {
		fault.Text = "cannot start the helper: " + path + " needs glibc"
	}
	return fault
}

func (h *helper) listen(ctx context.Context, replies *os.File) {
	defer close(h.messages)
	lines := bufio.NewScanner(replies)
	lines.Buffer(nil, maxMessageBytes)
	for lines.Scan() {
		select {
		case h.messages <- decode(lines.Bytes()):
		case <-ctx.Done():
			return
		}
	}
}

func decode(line []byte) (m message) {
	switch err := json.Unmarshal(line, &m); {
	case m.Version != 0 && m.Version != protocolVersion:
		return message{Fault: &Fault{metric.Unsupported, "the helper is from another release; restart the agent"}}
	case err != nil || m.Version == 0:
		return message{Fault: &Fault{metric.Malformed, fmt.Sprintf("the helper wrote %.80q", line)}}
	case m.Fault != nil:
		m.Fault.Text = metric.Clean(m.Fault.Text)
	}
	for i := range m.Devices {
		g := &m.Devices[i].GPU
		for _, text := range []*string{&g.ID, (*string)(&g.Vendor), &g.Device, &g.PCI, &g.Model, &g.Driver} {
			*text = metric.Clean(*text)
		}
	}
	return m
}

// hasExited reports whether the process is gone. A killed process that sleeps in
// the driver is not.
func (h *helper) hasExited() bool {
	select {
	case <-h.exited:
		return true
	default:
		return false
	}
}

// terminated reports whether a helper that has exited was sent SIGTERM.
func (h *helper) terminated() bool {
	if h.state == nil {
		return false
	}
	status, ok := h.state.Sys().(syscall.WaitStatus)
	return ok && status.Signaled() && status.Signal() == syscall.SIGTERM
}

// firstLine keeps the start of what is written to it. A crash names its cause there.
type firstLine struct{ start []byte }

func (f *firstLine) Write(p []byte) (int, error) {
	const limit = 300
	f.start = append(f.start, p[:min(len(p), limit-len(f.start))]...)
	return len(p), nil
}

func (f *firstLine) String() string {
	line, _, _ := bytes.Cut(f.start, []byte("\n"))
	return metric.Clean(string(line))
}
