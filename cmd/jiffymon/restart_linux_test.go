package main

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
)

// The test adds up a counter as Prometheus does, for which a fall is a reset to zero.
func TestTreeCounterShowsNoSpikeAfterTheAgentIsKilled(t *testing.T) {
	series := regexp.MustCompile(`(?m)^jiffymon_container_cpu_seconds_total\{id="job".*\} (\S+)$`)
	for name, flags := range map[string][]string{"with state": {"--state-dir", t.TempDir()}, "without": nil} {
		t.Run(name, func(t *testing.T) {
			// The kernel remembers the first and the last child, and forgets the orphan.
			// That leaves the session in the end, so that no zombie of it is found.
			job := startScript(t, `sh -c "$SPIN" spin 30; echo ready; read -r _
				(sh -c "$SPIN; read -r _; exec setsid true" spin 30 <&3 &) 3<&0 | cat; echo gone; read -r _
				sh -c "$SPIN" spin 30; read -r _`)
			job.expectLine("ready")
			args := append([]string{"agent", "--discover=none", "--interval=10ms", fmt.Sprint("--pid=job=", job.Process.Pid)}, flags...)
			agent := startServer(t, args...)
			counter := func() float64 {
				_, body := agent.get(t, "/metrics")
				match := series.FindStringSubmatch(body)
				if match == nil {
					t.Fatalf("no counter in %s", body)
				}
				n, _ := strconv.ParseFloat(match[1], 64)
				return n
			}
			first := counter()
			fmt.Fprintln(job.stdin)
			var before float64
			eventually(t, "the orphan is counted", func() bool { before = counter(); return before-first >= 0.29 })
			_ = agent.cmd.Process.Kill() // Wait tells
			_ = agent.cmd.Wait()
			fmt.Fprintln(job.stdin)
			job.expectLine("gone")

			agent = startServer(t, args...)
			after := counter()
			increase := after - before
			if after < before {
				increase = after
			}
			if increase > 0.1 || flags != nil && after < before {
				t.Errorf("the counter went from %v to %v while the job was idle", before, after)
			}
			fmt.Fprintln(job.stdin)
			eventually(t, "the last child is counted", func() bool { return counter()-after >= 0.28 })
		})
	}
}
