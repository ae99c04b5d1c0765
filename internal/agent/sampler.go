package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"jiffymon/internal/bpf"
	"jiffymon/internal/config"
	"jiffymon/internal/discover"
	"jiffymon/internal/gpu"
	"jiffymon/internal/task"
	"jiffymon/internal/yarn"
	"jiffymon/metric"
	"jiffymon/monitor"
)

// Special values of the settings in [Sampling].
const (
	AutoSource  metric.Origin  = "auto" // the monitor chooses the source
	AllRuntimes metric.Runtime = "all"
	NoRuntimes  metric.Runtime = "none"
)

// ErrInterrupted is for a command that was stopped before it had its result.
var ErrInterrupted = errors.New("interrupted")

// Sampling holds the settings of every command that samples.
type Sampling struct {
	Monitor        monitor.Options
	Discovery      discover.Options
	ExitAccounting bool
	EBPF           bool
	RunAsUID       int // 0 to stay who we are
	PIDs           []config.NamedPID
	Runtimes       []metric.Runtime // whose containers to find
	YARN           YARN
	Names          Names
	GPUs           GPUs
}

// Discovers reports whether --discover asks for the containers of a runtime.
func (s *Sampling) Discovers(runtime metric.Runtime) bool {
	return slices.Contains(s.Runtimes, runtime) || slices.Contains(s.Runtimes, AllRuntimes)
}

// A Sampler is a monitor and the discovery that feeds it.
type Sampler struct {
	Settings    Sampling // with the defaults filled in
	Monitor     *monitor.Monitor
	Discoverer  *discover.Discoverer
	YARN        *yarn.Node
	GPUs        *gpu.Reader
	EBPF        *bpf.Programs // nil if EBPFErr is not
	EBPFErr     error
	NameSources []NameSource
	// Snapshots is a subscription that predates the first snapshot. It is closed
	// when sampling stops.
	Snapshots <-chan *metric.Snapshot

	env *Env
}

// Sample runs a sampler until use returns.
func Sample(ctx context.Context, env *Env, settings Sampling, use func(context.Context, *Sampler) error) error {
	return task.Run(ctx, func(ctx context.Context, g *task.Group) error {
		s, err := newSampler(g, env, settings)
		if err != nil {
			return err
		}
		s.awaitGPUs(ctx)
		s.start(ctx, g)
		return use(ctx, s)
	})
}

// newSampler checks the settings and builds a sampler, which reads no container
// until it is started. The group closes it.
func newSampler(g *task.Group, env *Env, settings Sampling) (_ *Sampler, err error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("sampling needs Linux, and this is " + runtime.GOOS)
	}
	s := &Sampler{Settings: settings, env: env}
	if err := s.loadEBPF(g); err != nil {
		return nil, err
	}
	for _, configure := range []func() error{s.configureNode, s.configurePIDs, s.configureYARN, s.configureRuntimes, s.configureNames, s.configureGPUs} {
		if err := configure(); err != nil {
			return nil, err
		}
	}
	g.AtExit(s.GPUs.Close)
	if s.Monitor, err = monitor.New(s.Settings.Monitor); err != nil {
		return nil, err
	}
	g.AtExit(s.Monitor.Close)
	if s.Discoverer, err = discover.New(s.Settings.Discovery, s.Monitor.SetInventory); err != nil {
		return nil, err
	}
	g.AtExit(s.Discoverer.Close)
	if s.EBPF != nil {
		if s.EBPF.Lives != nil && s.Settings.Monitor.CPUSource != metric.FromProcfs {
			s.EBPF.Unlisted = s.Discoverer.ExpectRemovals(s.Settings.Monitor.Interval)
		}
		s.Monitor.Observe(s.EBPF.Observers)
	}
	s.Snapshots = s.Monitor.Subscribe()
	return s, nil
}

// start finds the containers, and then discovers and samples until g stops.
func (s *Sampler) start(ctx context.Context, g *task.Group) {
	s.Discoverer.FirstPass(ctx)
	g.Go(s.Discoverer.Run)
	g.GoErr(s.Monitor.Run)
}

func (s *Sampler) configureNode() (err error) {
	m, d := &s.Settings.Monitor, &s.Settings.Discovery
	m.Logger, m.NoExitAccounting = s.env.Log, !s.Settings.ExitAccounting
	d.Logger, d.ProcRoot, d.CgroupRoot = s.env.Log, m.ProcRoot, m.CgroupRoot
	if m.CPUSource == AutoSource {
		m.CPUSource = ""
	}
	if m.MemorySource == AutoSource {
		m.MemorySource = ""
	}
	if m.NodeName == "" {
		if m.NodeName, err = os.Hostname(); err != nil {
			return s.env.Invalid("node-name", "the host name cannot stand in for it: %w", err)
		}
	}
	return nil
}

func (s *Sampler) configurePIDs() error {
	pids := map[string]int{}
	for _, p := range s.Settings.PIDs {
		if other, taken := pids[p.Name]; taken && other != p.PID {
			return s.env.Invalid("pid", "the name %q is given to both %d and %d; want a name for each", p.Name, other, p.PID)
		}
		pids[p.Name] = p.PID
		if _, err := os.Stat(filepath.Join(s.Settings.Monitor.ProcRoot, strconv.Itoa(p.PID))); err != nil {
			s.env.Log.Warn("no such process is visible", "name", p.Name, "pid", p.PID)
		}
		s.Settings.Discovery.PIDs = append(s.Settings.Discovery.PIDs, discover.Process(p))
	}
	return nil
}

func (s *Sampler) configureRuntimes() error {
	set := &s.Settings
	if slices.Contains(set.Runtimes, NoRuntimes) && len(set.Runtimes) > 1 {
		return s.env.Invalid("discover", "want none by itself")
	}
	chosen := slices.DeleteFunc(discover.Runtimes(), func(runtime metric.Runtime) bool { return !set.Discovers(runtime) })
	set.Discovery.Matchers = append(set.Discovery.Matchers, discover.Matchers(chosen)...)
	set.Discovery.ListUncovered = set.Discovers(metric.Cgroup)
	return nil
}
