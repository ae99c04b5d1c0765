package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

var emptyCapabilities = regexp.MustCompile(`(?m)^Cap(Inh|Prm|Eff|Amb):\s*0+$`)

// The agent starts as the unit and the chart start it, and in a pid namespace that
// hides the container.
func TestEBPFWorksOnAfterEveryThreadHasGivenUpItsCapabilities(t *testing.T) {
	const nobody = "--reuid=65534 --regid=65534 --clear-groups"
	for name, script := range map[string]string{
		"the unit":  `exec setpriv ` + nobody + ` --no-new-privs --bounding-set=-all,+bpf,+perfmon --inh-caps=+bpf,+perfmon --ambient-caps=+bpf,+perfmon "$@"`,
		"the chart": `exec setpriv --no-new-privs --bounding-set=-all,+bpf,+perfmon,+setuid "$@" --run-as-uid=65534`,
	} {
		t.Run(name, func(t *testing.T) {
			live := nodetest.NewCgroups(t)
			self, err := os.Open("/proc/self/exe") // its directory is closed to others
			if err != nil {
				t.Fatal(err)
			}
			defer self.Close()
			if live.Layout != "v2" {
				if err := os.Chmod(filepath.Dir(live.Root), 0o755); err != nil {
					t.Fatal(err)
				}
			}
			agent := &serverProcess{cmd: exec.Command("unshare", "--mount-proc", "--pid", "--kill-child", "sh", "-c", script, "sh", "/proc/self/fd/3",
				"agent", "--ebpf", "--listen=127.0.0.1:0", "--discover=none", "--pid=self=1", "--cgroup=/*", "--cgroup-root", live.Root, "--interval=100ms")}
			agent.cmd.Env, agent.cmd.ExtraFiles, agent.cmd.Stderr = append(os.Environ(), asCommand+"=1"), []*os.File{self}, &agent.stderr
			background(t, agent.cmd)
			agent.waitForLog(t, "listening")

			var pid int
			children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", agent.cmd.Process.Pid))
			_, _ = fmt.Sscan(string(children), &pid)
			threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
			if len(threads) < 2 {
				t.Fatalf("process %d has the threads %v", pid, threads)
			}
			t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGKILL) }) // a change of user undoes --kill-child
			for _, thread := range threads {
				status, _ := os.ReadFile(thread)
				if len(emptyCapabilities.FindAll(status, -1)) != 4 || !regexp.MustCompile(`Uid:(\s+65534){4}`).Match(status) {
					t.Errorf("%s:\n%s", thread, status)
				}
			}

			get := func(path string, into any) {
				if response, err := http.Get("http://" + loggedAddress.FindStringSubmatch(agent.stderr.String())[1] + path); err == nil {
					defer response.Body.Close()
					_ = json.NewDecoder(response.Body).Decode(into) // it is asked again
				}
			}
			var snapshot metric.Snapshot
			nodetest.WaitFor(t, "a snapshot", func() bool { get("/api/v1/snapshot", &snapshot); return len(snapshot.Containers) > 0 })
			if own := snapshot.Containers[0].Metrics; own.CPUComplete != metric.Flag(true) {
				t.Errorf("the agent's own tree has %+v\n%s", own, agent.stderr.String())
			}

			w := live.Shell("/c", "exit 5")
			w.Resume()
			w.Wait()
			live.Remove("/c")
			var reply struct{ Finished []metric.Record }
			nodetest.WaitFor(t, "the record", func() bool { get("/api/v1/finished", &reply); return len(reply.Finished) > 0 })
			if rec := reply.Finished[0]; !rec.Complete || rec.Metrics.ExitCode != metric.Of(5) {
				t.Errorf("got %+v\n%s", rec, agent.stderr.String())
			}
		})
	}
}
