// Package browser drives a headless Chromium over its DevTools pipe.
package browser

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"jiffymon/e2e/internal/rig"
)

type object = map[string]any

// A Tab is the only one of its browser.
type Tab struct {
	t        testing.TB
	commands *os.File
	replies  *os.File
	reader   *bufio.Reader
	session  string
	lastID   int

	requests   []string // URLs that the page asked for
	complaints []string // exceptions, and violations of the page's policy
}

// New starts a browser, with a window as wide as a desktop's.
func New(t testing.TB) *Tab {
	b := &Tab{t: t}
	// Its socket needs a short path, and its helpers go on writing for a moment after it has ended.
	profile, err := os.MkdirTemp("", "browser") //nolint:usetesting // see above
	b.must(err)
	t.Cleanup(func() { rig.WaitFor(t, profile+" to go", func() error { return os.RemoveAll(profile) }) })
	cmd := exec.Command("chromium", "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile, "--hide-scrollbars",
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // or it refuses to start
	}
	nowhere := "unix:path=" + filepath.Join(profile, "no-bus") // keeps it off the machine's D-Bus
	cmd.Env = append(os.Environ(), "DBUS_SYSTEM_BUS_ADDRESS="+nowhere, "DBUS_SESSION_BUS_ADDRESS="+nowhere)
	cmd.ExtraFiles = make([]*os.File, 2)
	cmd.ExtraFiles[0], b.commands, err = os.Pipe()
	b.must(err)
	b.replies, cmd.ExtraFiles[1], err = os.Pipe()
	b.must(err)
	rig.Start(t, cmd)
	for _, end := range cmd.ExtraFiles {
		end.Close()
	}
	t.Cleanup(func() { b.commands.Close(); b.replies.Close() })
	b.reader = bufio.NewReader(b.replies)

	var tab struct{ TargetID, SessionID string }
	b.Call("Target.createTarget", object{"url": "about:blank"}, &tab)
	b.Call("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	for _, domain := range []string{"Runtime", "Log", "Network"} {
		b.Call(domain+".enable", object{}, nil)
	}
	b.Call("Emulation.setFocusEmulationEnabled", object{"enabled": true}, nil)
	b.Resize(Desktop)
	return b
}

func (b *Tab) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// Call sends a command and decodes its result, noting the events that come first.
func (b *Tab) Call(method string, params map[string]any, result any) {
	b.t.Helper()
	b.lastID++
	command := object{"id": b.lastID, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	text, err := json.Marshal(command)
	b.must(err)
	_, err = b.commands.Write(append(text, 0))
	b.must(err)
	b.must(b.replies.SetReadDeadline(time.Now().Add(2 * time.Minute)))
	for {
		data, err := b.reader.ReadBytes(0)
		if err != nil {
			b.t.Fatalf("%s: %v", method, err)
		}
		var m struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct {
				Request struct{ URL string }
				Entry   struct{ Source string }
			}
		}
		switch b.must(json.Unmarshal(data[:len(data)-1], &m)); {
		case m.Error != nil:
			b.t.Fatalf("%s: %s", method, m.Error)
		case m.ID == b.lastID:
			if result != nil {
				b.must(json.Unmarshal(m.Result, result))
			}
			return
		case m.Method == "Network.requestWillBeSent":
			b.requests = append(b.requests, m.Params.Request.URL)
		case m.Method == "Runtime.exceptionThrown", m.Params.Entry.Source == "security":
			b.complaints = append(b.complaints, string(data))
		}
	}
}
