package yarn

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"jiffymon/internal/discover"
	"jiffymon/metric"
	"jiffymon/monitor"
	"jiffymon/procfs"
)

// Options configures [Load]. For a zero field, Hadoop's files decide.
type Options struct {
	// ConfDir holds core-site.xml and yarn-site.xml. It may be empty.
	ConfDir string
	// Defines are the NodeManager's system properties, and as env.NAME its
	// environment, for the ${variables} of those files.
	Defines map[string]string

	CPULimit, VCores int
	LocalDirs        []string
	Cgroup           string

	// URL is the NodeManager's web address, with no query. With NoREST it is not asked.
	URL    string
	NoREST bool
	// PollInterval is the time between requests for the list of containers.
	PollInterval time.Duration
	CAFile       string
	// User is the name given under simple authentication. With a Keytab, Kerberos is
	// used instead, as Principal or else as the keytab's first principal.
	User, Keytab, Principal, Krb5Conf string

	ProcRoot, CgroupRoot string
	// Origin says where the option with a flag's name was set. It and Logger are required.
	Origin func(flag string) string
	Logger *slog.Logger
}

// A Node is what is known of YARN on this machine, which may be nothing.
type Node struct {
	configured bool
	ownVCores  bool // the operator has set the vcores, which overrides the NodeManager's answer
	settings   *settings

	pidFiles *pidFiles  // nil without local directories
	poller   *poller    // nil without a URL
	gpus     *gpuPoller // nil too unless the NodeManager assigns GPUs

	// These belong to discovery's goroutine.
	parent string // the cgroup in which containers were last seen
	codes  exitCodes
}

// Load reads the configuration and starts nothing. Every error is a wrong setting.
func Load(o Options) (*Node, error) {
	s, err := resolve(&o)
	if err != nil {
		return nil, err
	}
	n := &Node{
		configured: o.ConfDir != "" || o.CPULimit != 0 || o.VCores != 0 || len(o.LocalDirs) > 0 || o.Cgroup != "" || o.URL != "",
		ownVCores:  o.VCores != 0, settings: s,
	}
	if len(s.localDirs) > 0 {
		proc, err := procfs.Open(o.ProcRoot)
		if err != nil {
			return nil, err
		}
		n.pidFiles = newPIDFiles(s.localDirs, roots{proc, o.ProcRoot}, o.Logger)
	}
	if s.url != "" {
		client, err := newClient(nodeManager, s.url, &o)
		if err != nil {
			return nil, err
		}
		n.poller = newPoller(client, o.PollInterval, o.Logger)
		if s.assignsGPUs {
			n.gpus = newGPUPoller(client, o.PollInterval, o.Logger)
		}
	}
	return n, nil
}

// Install has discovery apply the node's settings and, if containers is true,
// find YARN's containers. Call it once, before other matchers are added.
func (n *Node) Install(d *discover.Options, containers bool) {
	d.Decorators = append(d.Decorators, n)
	if containers {
		d.Matchers = append(d.Matchers, n.matchCgroup)
	}
	if containers && n.pidFiles != nil {
		d.Polls = append(d.Polls, n.pidFiles.poll)
		d.Background = append(d.Background, n.pidFiles.run)
	}
	if containers && n.gpus != nil {
		d.Background = append(d.Background, n.gpus.run)
	}
	if n.poller != nil {
		n.poller.listContainers = containers
		d.Polls = append(d.Polls, n.poller.firstRound)
		d.Background = append(d.Background, n.poller.run)
	}
}

// Decorate adds the containers that have pid files, the node's settings and the
// containers' allocations.
func (n *Node) Decorate(inventory *monitor.Inventory) {
	if n.pidFiles != nil {
		n.addLaunches(inventory)
	}
	if n.poller != nil {
		n.poller.decorate(inventory)
	}
	if n.gpus != nil {
		n.gpus.decorate(inventory)
	}
	first := true
	for i := range inventory.Targets {
		t := &inventory.Targets[i]
		if t.Runtime == metric.YARN {
			t.Label(metric.LabelMemoryStep, n.settings.memoryStep, metric.LabelVirtualRatio, n.settings.virtualRatio)
		}
		if t.Runtime == metric.YARN && t.CgroupPath != "" && (first || n.parent != n.settings.Cgroup) {
			n.parent, first = path.Dir(t.CgroupPath), false
		}
	}
	if !n.configured && n.parent == "" {
		return
	}
	node, live := n.settings.YARN, n.liveCapacity()
	node.Cgroup = cmp.Or(n.parent, node.Cgroup)
	node.PIDFilesDenied = n.pidFiles != nil && n.pidFiles.denied.Load()
	node.NoPIDFiles = n.pidFiles == nil || !n.pidFiles.found.Load()
	node.VCores, node.MemoryBytes = live.vcores.Or(node.VCores), live.memoryBytes.Or(node.MemoryBytes)
	inventory.YARN = &node
}

// liveCapacity returns the NodeManager's figures that win over the settings.
func (n *Node) liveCapacity() (live allocation) {
	if n.poller != nil {
		live = n.poller.answers.Load().capacity
	}
	if n.ownVCores || !live.vcores.Available() {
		live.vcores = metric.Value{}
	}
	return live
}

// ResourceManagers returns the web addresses that Hadoop's files give.
func (n *Node) ResourceManagers() []string { return n.settings.managers }

// Settings returns the settings in force.
func (n *Node) Settings() []Setting {
	all, live := maps.Clone(n.settings.list), n.liveCapacity()
	for name, value := range map[string]metric.Value{keyVCores: live.vcores, keyMemory: live.memoryBytes.Div(metric.Of(mebibyte))} {
		if value.Available() {
			all[name] = Setting{name, value.String(), originNodeManager}
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
}

// Status is the health of the node's sources. Its errors are printable and hold
// no secret.
type Status struct {
	// Configured is true if Hadoop's files were found, or an option was given.
	Configured bool
	URL        string // of the NodeManager, if there is one

	// PIDFiles is the number of running containers that pid files led to, and
	// PIDFileErr the worst problem of the latest scan.
	PIDFiles   int
	PIDFileErr error

	// RESTAnswered is true if the NodeManager has ever answered, and RESTErr is
	// why the latest request failed.
	RESTAnswered bool
	RESTErr      error
}

// Status may be called from any goroutine, after discovery's first pass.
func (n *Node) Status() Status {
	s := Status{Configured: n.configured, URL: n.settings.url}
	if n.pidFiles != nil {
		s.PIDFiles, s.PIDFileErr = int(n.pidFiles.running.Load()), n.pidFiles.health.latest()
	}
	if n.poller != nil {
		s.RESTAnswered, s.RESTErr = n.poller.answers.Load().containers != nil, n.poller.health.latest()
	}
	return s
}

// health keeps a source's latest error, and logs when it starts and stops failing.
type health struct {
	log *slog.Logger

	mu  sync.Mutex
	err error
}

func (h *health) report(err error) {
	if err != nil && !metric.Printable(err.Error()) {
		err = errors.New(metric.Clean(err.Error()))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case err != nil && h.err == nil:
		h.log.Warn("cannot read a source of YARN's containers", "error", err)
	case err == nil && h.err != nil:
		h.log.Info("a source of YARN's containers can be read again")
	}
	h.err = err
}

func (h *health) latest() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.err
}
