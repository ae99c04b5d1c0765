package agent

import (
	"errors"
	"runtime/debug"

	"jiffymon/cgroup"
	"jiffymon/internal/bpf"
	"jiffymon/internal/privilege"
	"jiffymon/internal/task"
	"jiffymon/procfs"
)

// ErrEBPFOff says that the settings leave eBPF out.
var ErrEBPFOff = errors.New("it is switched off")

// loadEBPF loads what it can, and then gives up the right to load more. It comes
// before anything listens, dials or starts another program.
func (s *Sampler) loadEBPF(g *task.Group) error {
	if s.EBPF, s.EBPFErr = s.loadPrograms(); s.EBPFErr == nil {
		g.AtExit(s.EBPF.Close)
		debug.FreeOSMemory() // the kernel's types, which loading has decoded
	}
	report := s.env.Log.Debug
	if s.Settings.EBPF && s.env.Given("ebpf") {
		report = s.env.Log.Warn
	}
	if s.EBPFErr != nil {
		report("files are read in place of eBPF", "reason", s.EBPFErr)
	} else {
		for _, f := range s.EBPF.Features {
			if f.Err != nil {
				s.env.Log.Info("files are read in place of one eBPF program", "feature", f.Name, "reason", f.Err)
			}
		}
	}
	if err := privilege.DropBPF(); err != nil || s.Settings.RunAsUID == 0 {
		return err
	}
	if err := privilege.Become(s.Settings.RunAsUID); err != nil {
		return s.env.Invalid("run-as-uid", "%w; it needs CAP_SETUID", err)
	}
	return nil
}

// loadPrograms leaves out those whose figures would be of another tree than the
// settings name, such as a copy.
func (s *Sampler) loadPrograms() (*bpf.Programs, error) {
	if !s.Settings.EBPF {
		return nil, ErrEBPFOff
	}
	var opts bpf.Options
	if cgroups, err := cgroup.Open(s.Settings.Monitor.CgroupRoot); err == nil && cgroups.Live() {
		opts.Cgroups = cgroups
	}
	if proc, err := procfs.Open(s.Settings.Monitor.ProcRoot); err == nil {
		opts.Processes = proc.Live() && proc.IsOwn()
	}
	if opts == (bpf.Options{}) {
		return nil, errors.New("the cgroup root and the proc root are not the running kernel's")
	}
	return bpf.Load(opts)
}
