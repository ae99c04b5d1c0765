package gpu

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"jiffymon/metric"
)

// drm reads the GPUs whose drivers describe their clients in fdinfo.
type drm struct {
	opts        *Options
	descriptors descriptors

	// Of the last reading.
	at      time.Time
	clients map[clientID]map[string]engine
	joules  map[string]metric.Value // by PCI address
}

func newDRM(opts *Options) *drm {
	return &drm{opts: opts, descriptors: descriptors{procRoot: opts.ProcRoot}}
}

func (d *drm) read() (devices []Device, hidden []int) {
	cards := findCards(d.opts.SysRoot, d.opts.Vendors)
	if len(cards) == 0 {
		*d = *newDRM(d.opts)
		return nil, nil
	}
	d.descriptors.update(time.Now())
	now, window := time.Now(), metric.Absent(metric.WarmingUp)
	if !d.at.IsZero() {
		window = metric.Of(now.Sub(d.at).Seconds())
	}
	uses := map[string]*cardUse{}
	for _, c := range cards {
		uses[c.gpu.PCI] = &cardUse{listed: metric.Flag(true), engines: map[string]metric.Value{}}
	}
	hidden = d.readClients(uses, window)

	joules := map[string]metric.Value{}
	for _, c := range cards {
		use, m := uses[c.gpu.PCI], c.read()
		m.WindowSeconds, joules[c.gpu.PCI] = window, m.EnergyJoules
		// Intel's drivers give neither utilisation nor power.
		if m.UtilizationPercent == metric.Absent(metric.Unsupported) {
			m.UtilizationPercent = use.percent(window, len(hidden) > 0)
		}
		if m.PowerWatts == metric.Absent(metric.Unsupported) && m.EnergyJoules.Available() {
			m.PowerWatts = Rise(d.joules[c.gpu.PCI], m.EnergyJoules).Div(window)
		}
		c.gpu.Metrics = m
		devices = append(devices, Device{GPU: c.gpu, Listed: use.listed, Processes: use.processes})
	}
	d.at, d.joules = now, joules
	return devices, hidden
}

// Rise returns how far a counter has risen from an earlier reading.
func Rise(earlier, now metric.Value) metric.Value {
	rise, ok := now.Sub(earlier).Float()
	switch {
	case !now.Available():
		return now
	case !ok:
		return metric.Absent(metric.WarmingUp)
	case rise < 0:
		return metric.Absent(metric.Reset)
	}
	return metric.Of(rise)
}

// A cardUse is what the clients of one card add up to.
type cardUse struct {
	listed    metric.Value
	processes []Process
	engines   map[string]metric.Value // percentages
}

// readClients adds each client to its card. A client that several processes share
// counts for the one with the lowest pid, which is usually the one that opened it.
func (d *drm) readClients(uses map[string]*cardUse, window metric.Value) (hidden []int) {
	clients := map[clientID]map[string]engine{}
	for _, pid := range d.descriptors.pids() {
		open := d.descriptors.processes[pid]
		if open.denied {
			hidden = append(hidden, pid)
		}
		for _, fd := range open.drm {
			data, _ := os.ReadFile(filepath.Join(d.opts.ProcRoot, strconv.Itoa(pid), "fdinfo", fd)) // it may have been closed
			info, ok := parseFdinfo(data)
			if !ok && len(data) > 0 {
				d.noteUndescribed(pid, fd, uses)
			}
			use := uses[info.client.pci]
			if !ok || use == nil || clients[info.client] != nil {
				continue
			}
			clients[info.client] = info.engines
			p := Process{pid, use.addEngines(info.engines, d.clients[info.client], window), info.memoryBytes}
			if open.kfd {
				p.Percent = metric.Absent(metric.Unsupported)
			}
			use.addProcess(p)
		}
	}
	d.clients = clients
	return hidden
}

// noteUndescribed handles a descriptor whose fdinfo names no client. If it is of one
// of our cards, the kernel is too old to say, and the card must not pass for idle.
func (d *drm) noteUndescribed(pid int, fd string, uses map[string]*cardUse) {
	target, _ := os.Readlink(filepath.Join(d.opts.ProcRoot, strconv.Itoa(pid), "fd", fd)) // it may have been closed
	if node, found := strings.CutPrefix(target, "/dev/dri/"); found {
		if use := uses[readUevent(filepath.Join(d.opts.SysRoot, "class/drm", node, "device"))["PCI_SLOT_NAME"]]; use != nil {
			use.listed = metric.Absent(metric.Unsupported)
		}
	}
}

// addEngines returns a client's use of its busiest engine. Earlier is nil for a new client.
func (u *cardUse) addEngines(engines, earlier map[string]engine, window metric.Value) metric.Value {
	if earlier == nil {
		return metric.Absent(metric.WarmingUp)
	}
	busiest := metric.Of(0) // amdgpu leaves out an engine until the client has used it
	for name, e := range engines {
		if e.busy == (metric.Count{}) {
			continue
		}
		before := earlier[name]
		if before.busy == (metric.Count{}) {
			before.busy = metric.CountOf(0)
		}
		percent := e.percentSince(before, window.Mul(metric.Of(1e9)))
		engines[name], busiest = e, busiest.Max(percent)
		if sum, seen := u.engines[name]; seen {
			percent = sum.Add(percent)
		}
		u.engines[name] = percent
	}
	return busiest
}

func (u *cardUse) addProcess(p Process) {
	if i := slices.IndexFunc(u.processes, func(q Process) bool { return q.PID == p.PID }); i >= 0 {
		q := &u.processes[i]
		q.Percent, q.MemoryBytes = q.Percent.Add(p.Percent), q.MemoryBytes.Add(p.MemoryBytes)
		return
	}
	u.processes = append(u.processes, p)
}

// percent returns the use of the card's busiest engine.
func (u *cardUse) percent(window metric.Value, someHidden bool) metric.Value {
	switch {
	case someHidden:
		return metric.Absent(metric.Denied)
	case !u.listed.Available():
		return u.listed
	case !window.Available():
		return window
	}
	busiest := metric.Of(0)
	for _, percent := range u.engines {
		busiest = busiest.Max(percent)
	}
	return busiest
}
