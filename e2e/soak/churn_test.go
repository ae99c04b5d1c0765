package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"jiffymon/e2e/internal/arena"
	"jiffymon/e2e/internal/rig"
	"jiffymon/metric"
)

const (
	// lifeScript lasts about $1 seconds, with a child that is waited for and an
	// orphan.
	lifeScript = `(sleep "$1" &); i=0; while [ $i -lt 500 ]; do i=$((i + 1)); done; sleep "$1"`
	// residentScript makes short-lived children for at least $1 half seconds.
	residentScript = `n=$1; while [ $n -gt 0 ]; do
		(i=0; while [ $i -lt 2000 ]; do i=$((i + 1)); done); sleep 0.5; n=$((n - 1)); done`

	longestLife = 4 * time.Second
	// pidCycle is the number of lifetimes after which pids start over.
	pidCycle = 40
	// yarnCgroup holds all of YARN's process trees.
	yarnCgroup = "/nodemanager"
)

// restartingID is that of a container that is made again and again at one path.
func restartingID() string { return arena.ContainerID(-1) }

// A churn is the workload: containers that come and go, and residents that stay.
type churn struct {
	*arena.Arena
	localDir  string            // YARN's
	residents map[string]string // cgroups, by id
	treePID   int

	mu            sync.Mutex
	lives, reused int
	pids          map[int]bool // of the first processes
	cgroups       []string     // ids of the Docker containers that ran once
}

func newChurn(t *testing.T, a *arena.Arena) *churn {
	t.Helper()
	docker := arena.ContainerID(-2)
	c := &churn{
		Arena: a, localDir: t.TempDir(), pids: map[int]bool{},
		residents: map[string]string{docker: "/docker/" + docker, "tree": "/tree"},
	}
	must(t, os.Mkdir(filepath.Join(c.localDir, "nmPrivate"), 0o700))
	must(t, a.Create(yarnCgroup))
	for id, cgroup := range c.residents {
		must(t, a.Create(cgroup))
		halves := int(2 * (*duration + 5*time.Minute).Seconds())
		p := rig.Start(t, c.shell(cgroup, residentScript, strconv.Itoa(halves)))
		if id == "tree" {
			c.treePID = p.PID()
		}
	}
	return c
}

// agentArgs starts an agent, and tells it of what it cannot find by itself.
func (c *churn) agentArgs() []string {
	return []string{"agent", "--pid=tree=" + strconv.Itoa(c.treePID), "--yarn-local-dir=" + c.localDir, "--yarn-conf=none", "--yarn-url=none"}
}

func (c *churn) shell(cgroup, script, argument string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", script, "sh", argument)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return c.Confine(cmd, cgroup)
}

// run starts containers until the soak ends.
func (c *churn) run(s *soak) {
	s.every(longestLife/2, func() error { return c.docker(restartingID(), longestLife/2) })
	random := rand.New(rand.NewPCG(1, 2))
	for n := 0; s.ctx.Err() == nil; n++ {
		if n%pidCycle == 0 && !*host {
			// This counter belongs to the pid namespace, which is the arena's own.
			s.report(os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte("1"), 0))
		}
		life := time.Duration(random.Int64N(int64(longestLife)))
		if n%3 == 0 {
			s.tasks.Go(func() { s.report(c.yarn(n, life)) })
		} else {
			id := arena.ContainerID(n)
			c.cgroups = append(c.cgroups, id)
			s.tasks.Go(func() { s.report(c.docker(id, life)) })
		}
		time.Sleep(time.Until(s.start.Add(time.Duration(n+1) * time.Second / lifetimesPerSecond)))
	}
}

// docker runs a container in a cgroup of its own.
func (c *churn) docker(id string, life time.Duration) error {
	cgroup := "/docker/" + id
	if err := c.Create(cgroup); err != nil {
		return err
	}
	return errors.Join(c.live(cgroup, life, func(int) error { return nil }), c.Remove(cgroup))
}

// yarn runs a process tree with a pid file, as YARN's default executor does.
func (c *churn) yarn(n int, life time.Duration) error {
	id := fmt.Sprintf("container_1700000000000_%04d_01_000001", n+1)
	app := filepath.Join(c.localDir, "nmPrivate", fmt.Sprintf("application_1700000000000_%04d", n+1))
	if err := os.MkdirAll(filepath.Join(app, id), 0o700); err != nil {
		return err
	}
	return errors.Join(c.live(yarnCgroup, life, func(pid int) error {
		file := filepath.Join(app, id, id+".pid")
		return errors.Join(os.WriteFile(file+".tmp", []byte(strconv.Itoa(pid)+"\n"), 0o600), os.Rename(file+".tmp", file))
	}), os.RemoveAll(app))
}

// live runs a container's processes to their end.
func (c *churn) live(cgroup string, life time.Duration, started func(pid int) error) error {
	cmd := c.shell(cgroup, lifeScript, fmt.Sprintf("%.3f", life.Seconds()))
	if err := cmd.Start(); err != nil {
		return err
	}
	pid := cmd.Process.Pid
	c.mu.Lock()
	c.lives++
	if c.pids[pid] {
		c.reused++
	}
	c.pids[pid] = true
	c.mu.Unlock()
	return errors.Join(started(pid), cmd.Wait())
}

// checkPace fails a soak that was too gentle to mean anything.
func (c *churn) checkPace(t *testing.T) {
	t.Logf("%d lifetimes, %d of them under an earlier one's pid", c.lives, c.reused)
	if want := int(10_000 * duration.Minutes() / 20); c.lives < want {
		t.Errorf("want at least %d lifetimes", want)
	}
	if !*host && c.reused < c.lives/2 {
		t.Error("want most pids to be reused")
	}
}

// checkResidents compares CPU time with the kernel's count. A tree that took a
// stranger for a member, or lost one, would have drifted.
func (c *churn) checkResidents(t *testing.T, api *apiReader) {
	var snapshot metric.Snapshot
	must(t, rig.GetJSON(api.url+"/api/v1/snapshot", &snapshot))
	reported := map[string]metric.Value{}
	for _, container := range snapshot.Containers {
		reported[container.ID] = container.Metrics.CPUSeconds
	}
	for id, cgroup := range c.residents {
		kernel := c.CPU(t, cgroup).Seconds()
		seconds, ok := reported[id].Float()
		t.Logf("resident %.12s: %.2f s of CPU, and the kernel counts %.2f s", id, seconds, kernel)
		if !ok || seconds > kernel+resolution || seconds < 0.99*kernel-resolution {
			t.Errorf("resident %s has %v s of CPU", id, reported[id])
		}
	}
}
