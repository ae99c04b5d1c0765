package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	"jiffymon/e2e/internal/rig"
)

// A contender is a monitor, and how to read its scrape.
type contender struct {
	name    string
	command func(t *testing.T, n *node, address string) *exec.Cmd

	idLabel     string // its value ends in a container's id
	cpu, memory string // families with series for each container
	// ticks is a counter of rounds of sampling or, with perCgroup, of single
	// samples. It is empty if sampling happens only in a scrape.
	ticks     string
	perCgroup bool
}

func jiffymon(name string, flags ...string) contender {
	return contender{
		name: name, idLabel: "id", ticks: "jiffymon_sampler_ticks_total",
		cpu: "jiffymon_container_cpu_seconds_total", memory: "jiffymon_container_memory_rss_bytes",
		command: func(t *testing.T, n *node, address string) *exec.Cmd {
			cmd := rig.Command(t, append([]string{"agent", "--listen", address}, flags...)...)
			if n.trees {
				for id, pid := range n.roots {
					cmd.Args = append(cmd.Args, fmt.Sprintf("--pid=%s=%d", id, pid))
				}
			}
			return cmd
		},
	}
}

// baseline is the binary of -baseline, such as the last release.
func baseline() contender {
	c := jiffymon("baseline")
	plain := c.command
	c.command = func(t *testing.T, n *node, address string) *exec.Cmd {
		cmd := plain(t, n, address)
		cmd.Path = *baselineBinary
		return cmd
	}
	return c
}

// withFiles takes the path that needs no privilege, but for exit accounting.
func withFiles() contender { return jiffymon("jiffymon-files", "--ebpf=false") }

// cadvisor samples every second, as jiffymon does. By default it would wait
// for up to two, and for up to a minute on an idle container.
func cadvisor() contender {
	return contender{
		name: "cadvisor", idLabel: "id", ticks: "samples_total", perCgroup: true,
		cpu: "container_cpu_usage_seconds_total", memory: "container_memory_rss",
		command: func(_ *testing.T, _ *node, address string) *exec.Cmd {
			return exec.Command("cadvisor", "-listen", address,
				"-housekeeping_interval=1s", "-allow_dynamic_housekeeping=false", "-jitter_factor=0")
		},
	}
}

func processExporter(name string, flags ...string) contender {
	const groupPerContainer = `process_names: [{name: "{{.Matches.id}}", comm: [load], cmdline: ["load (?P<id>[0-9a-f]{64}) "]}]`
	return contender{
		name: name, idLabel: "groupname",
		cpu: "namedprocess_namegroup_cpu_seconds_total", memory: "namedprocess_namegroup_memory_bytes",
		command: func(t *testing.T, _ *node, address string) *exec.Cmd {
			config := rig.WriteFile(t, "config.yml", groupPerContainer)
			return exec.Command("prometheus-process-exporter",
				append([]string{"-web.listen-address", address, "-config.path", config}, flags...)...)
		},
	}
}

func floor() contender {
	return contender{
		name: "floor", idLabel: "id", ticks: "ticks_total", cpu: "read_bytes_total", memory: "read_bytes_total",
		command: func(_ *testing.T, n *node, address string) *exec.Cmd {
			cmd := exec.Command("floor", "-listen", address)
			cmd.Stdin = strings.NewReader(n.floorPlan())
			return cmd
		},
	}
}

// An entrant is a contender that runs, in a cgroup of its own.
type entrant struct {
	contender
	*rig.Process
	node        *node
	url, cgroup string
}

// enter starts those of the contenders that are selected, and returns when
// they report every container.
func enter(t *testing.T, n *node, all ...contender) []*entrant {
	t.Helper()
	var entrants []*entrant
	for _, c := range all {
		if !contenders(c.name) || c.name == "baseline" && *baselineBinary == "" {
			continue
		}
		address := rig.FreeAddr(t)
		e := &entrant{contender: c, node: n, url: "http://" + address + "/metrics", cgroup: "/" + c.name}
		must(t, n.Create(e.cgroup))
		t.Cleanup(func() { must(t, n.Remove(e.cgroup)) })
		e.Process = rig.Start(t, n.Confine(c.command(t, n, address), e.cgroup))
		rig.WaitFor(t, c.name+" to report every container", func() error {
			if e.Exited() {
				t.Fatalf("%s ended: %v", c.name, e.Wait())
			}
			time.Sleep(time.Second) // scrapes in quick succession would swell its heap
			p, err := e.get()
			if err != nil {
				return err
			}
			return e.check(p)
		})
		entrants = append(entrants, e)
	}
	return entrants
}

func (e *entrant) used(t *testing.T) time.Duration {
	t.Helper()
	return e.node.CPU(t, e.cgroup)
}

// get scrapes without compression, which would cost only the peers.
func (e *entrant) get() (page, error) {
	client := http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true}}
	response, err := client.Get(e.url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", e.name, response.Status)
	}
	return io.ReadAll(response.Body)
}

// check returns an error unless p has CPU and memory for every container.
func (e *entrant) check(p page) error {
	for _, family := range []string{e.cpu, e.memory} {
		values := p.values(family, e.idLabel)
		for id := range e.node.roots {
			if _, ok := values[id]; !ok {
				return fmt.Errorf("%s has no %s for %s; it has %d of %d", e.name, family, id, len(values), len(e.node.roots))
			}
		}
	}
	return nil
}

// scrape returns a page that has every container.
func (e *entrant) scrape(t *testing.T) page {
	t.Helper()
	p, err := e.get()
	must(t, err)
	must(t, e.check(p))
	return p
}

// A page is a scrape in Prometheus's text format. No label here holds a space.
type page []byte

// values sums the series of a family by the last path element of a label.
// Those without the label are under "".
func (p page) values(family, label string) map[string]float64 {
	sums := map[string]float64{}
	for line := range bytes.Lines(p) {
		rest, ok := bytes.CutPrefix(line, []byte(family))
		if !ok || !bytes.ContainsAny(rest[:1], "{ ") {
			continue
		}
		labels, numbers, _ := strings.Cut(string(rest), " ")
		_, key, _ := strings.Cut(strings.Replace(labels, "{", ",", 1), ","+label+`="`)
		key, _, _ = strings.Cut(key, `"`)
		_, key = path.Split(key)
		if value, err := strconv.ParseFloat(strings.Fields(numbers)[0], 64); err == nil {
			sums[key] += value
		}
	}
	return sums
}

func (p page) series() (n int) {
	for line := range bytes.Lines(p) {
		if line[0] != '#' {
			n++
		}
	}
	return n
}
