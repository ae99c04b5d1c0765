package names

import (
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"jiffymon/cgroup"
	"jiffymon/internal/task"
	"jiffymon/metric"
	"jiffymon/monitor"
	"jiffymon/procfs"
)

const (
	maxCommands     = 16 // of one container, at one look
	maxCommandBytes = 256 << 10
	// A look at a container is repeated after twice its age, up to lastLook: a script
	// may start a JVM late. Nothing waits for the answer but YARN's records.
	firstLook     = 2 * time.Second
	firstYARNLook = 20 * time.Millisecond
	lastLook      = 15 * time.Second
)

// Commands learns from command lines what role a YARN container has, and how large a
// JVM's heap may grow. It keeps nothing else of them. A read of a command line can
// hold up its process, so outside YARN only those of a program called java are read.
type Commands struct {
	root    string
	proc    *procfs.FS
	cgroups *cgroup.FS // nil if the pids in cgroups are not those of proc
	wake    chan struct{}

	mu       sync.Mutex
	launches map[string]*launch // by id
	next     time.Time          // when Run is to look again; zero if it waits to be woken
}

// A launch is one run of a container.
type launch struct {
	runtime       metric.Runtime
	pid           int
	cgroup        string
	found, listed time.Time
	due           time.Time // zero after the last look
	labels        []string  // keys and values
}

// NewCommands returns a reader of the command lines below a proc root.
func NewCommands(procRoot, cgroupRoot string) (*Commands, error) {
	c := &Commands{root: procRoot, wake: make(chan struct{}, 1), launches: map[string]*launch{}}
	var err error
	if c.proc, err = procfs.Open(procRoot); err == nil && (c.proc.IsOwn() || !c.proc.Live()) {
		c.cgroups, err = cgroup.Open(cgroupRoot)
	}
	return c, err
}

// Decorate adds what is known so far.
func (c *Commands) Decorate(inventory *monitor.Inventory) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for i := range inventory.Targets {
		t := &inventory.Targets[i]
		l := c.launches[t.ID]
		if l == nil || t.PID != l.pid && t.PID != 0 && l.labels == nil {
			l = &launch{runtime: t.Runtime, pid: t.PID, found: now, due: now.Add(firstLook)}
			if c.launches[t.ID] = l; t.Runtime == metric.YARN {
				l.due = now
			}
			if c.next.IsZero() || l.due.Before(c.next) {
				task.Wake(c.wake)
			}
		}
		l.cgroup, l.listed = t.CgroupPath, now
		if !l.complete(t) {
			t.Pending = append(slices.Clip(t.Pending), c)
		}
	}
	maps.DeleteFunc(c.launches, func(_ string, l *launch) bool {
		return !l.listed.Equal(now) && (l.runtime != metric.YARN || now.Sub(l.listed) > slotLife)
	})
}

func (l *launch) complete(t *monitor.Target) (done bool) {
	t.Label(l.labels...)
	return l.runtime != metric.YARN || l.labels != nil || l.due.IsZero()
}

// Complete implements [monitor.Lookup].
func (c *Commands) Complete(t *monitor.Target) (done bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.launches[t.ID]
	return l == nil || l.complete(t)
}

// Run looks at new containers until ctx ends. It leaves behind a read that hangs.
func (c *Commands) Run(ctx context.Context, changed func()) {
	for {
		looked := make(chan time.Time, 1)
		go func() { looked <- c.lookAtDue(changed) }()
		var alarm <-chan time.Time
		if next := task.Receive(ctx, looked); !next.IsZero() {
			alarm = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		case <-alarm:
		}
	}
}

// lookAtDue returns when the next look is due.
func (c *Commands) lookAtDue(changed func()) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, due := time.Now(), map[string]*launch{}
	for id, l := range c.launches {
		if !l.due.IsZero() && !l.due.After(now) {
			due[id] = l
		}
	}
	for id, l := range due {
		subject := *l
		c.mu.Unlock()
		labels, final := c.look(id, &subject)
		c.mu.Lock()
		age := now.Sub(l.found)
		if l.due = now.Add(max(2*age, firstYARNLook)); final || age > lastLook {
			l.due = time.Time{}
		}
		if labels != nil && !slices.Equal(labels, l.labels) {
			l.labels = labels
			changed()
		}
	}
	c.next = time.Time{}
	for _, l := range c.launches {
		at := l.due
		if l.runtime != metric.YARN { // these can wait for each other
			at = at.Add(time.Second - 1).Truncate(time.Second)
		}
		if !l.due.IsZero() && (c.next.IsZero() || at.Before(c.next)) {
			c.next = at
		}
	}
	return c.next
}

// look returns the labels of a container, and whether a later look could find no more.
func (c *Commands) look(id string, l *launch) (labels []string, final bool) {
	var pids []int
	if l.pid != 0 {
		pids = append(pids, l.pid)
	}
	if l.cgroup != "" && c.cgroups != nil {
		members, _ := c.cgroups.PIDs(l.cgroup) // it may have ended
		pids = append(pids, members[:min(len(members), maxCommands)]...)
	}
	seen := false
	for _, pid := range pids {
		name, err := c.proc.Name(pid)
		if seen = seen || err == nil; err != nil || name != "java" && l.runtime != metric.YARN {
			continue
		}
		command := c.command(pid)
		heap, isJVM := heapOf(command)
		if l.runtime != metric.YARN && isJVM {
			return []string{metric.LabelJVMHeap, heap}, true
		}
		if framework, role := roleOf(id, command); role != "" && l.runtime == metric.YARN {
			if labels = []string{metric.LabelFramework, framework, metric.LabelRole, role, metric.LabelJVMHeap, heap}; isJVM {
				return labels, true
			}
		}
	}
	// A cgroup is made before its first process, which a record should not wait for long.
	return labels, !seen && l.runtime == metric.YARN && (l.pid != 0 || time.Since(l.found) > time.Second)
}

// command returns the words of a command line. Those of "bash -c" are in one argument.
func (c *Commands) command(pid int) []string {
	file, err := os.Open(filepath.Join(c.root, strconv.Itoa(pid), "cmdline"))
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxCommandBytes)) // what was read will do
	return strings.FieldsFunc(string(text), func(r rune) bool { return r <= ' ' || r == '\'' || r == '"' })
}
