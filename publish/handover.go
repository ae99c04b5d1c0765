package publish

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"jiffymon/metric"
)

// A Handover keeps the file from which the NodeManager plug-in takes the figures
// of YARN's containers. The package comment describes its format.
type Handover struct {
	path  string
	lock  lockFile
	run   string    // a random id, by which the plug-in notices a restart of the agent
	began time.Time // the zero of the file's monotonic clock
	log   *slog.Logger
	text  []byte
}

// NewHandover checks that the file can be written, and by nobody else: its
// figures can make the NodeManager kill a container. It creates the directory
// if need be, and locks out other agents until [Handover.Run] returns. The
// logger may be nil.
func NewHandover(path string, log *slog.Logger) (*Handover, error) {
	dir := filepath.Dir(path)
	if err := os.Mkdir(dir, 0o755); err == nil {
		_ = os.Chmod(dir, 0o755) // whatever the umask
	}
	info, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	if info.Mode().Perm()&0o022 != 0 {
		return nil, fmt.Errorf("others can write to %s; want a directory of the agent's own, with mode 0755", dir)
	}
	if uid, foreign := foreignOwner(info); foreign {
		return nil, fmt.Errorf("%s belongs to uid %d; want a directory of the agent's own, with mode 0755", dir, uid)
	}
	if err := checkReplaceable(path); err != nil {
		return nil, err
	}
	h := &Handover{path: path, lock: lockFile{path: path + ".lock"}, run: rand.Text(), began: time.Now(), log: cmp.Or(log, slog.New(slog.DiscardHandler))}
	if err := h.lock.acquire(); err != nil {
		return nil, err
	}
	return h, nil
}

const handoverMagic = "jiffymon-handover "

// checkReplaceable keeps a mistyped path from overwriting an unrelated file.
func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		start := make([]byte, len(handoverMagic))
		// A crash of the machine can leave the file empty.
		if n, _ := file.Read(start); info.Size() == 0 || string(start[:n]) == handoverMagic {
			return nil
		}
	}
	return fmt.Errorf("%s exists, and is not a hand-over file", path)
}

// Run writes each snapshot until ctx ends. Then it removes the file, if it has
// written one, so that the plug-in goes back to Hadoop's own figures at once.
func (h *Handover) Run(ctx context.Context, snapshots <-chan *metric.Snapshot) {
	written := false
	defer func() {
		if written && h.lock.held() {
			_ = os.Remove(h.path)
		}
		h.lock.release()
	}()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case s, open := <-snapshots:
			if !open {
				return
			}
			err := h.write(s)
			if err != nil && !failing {
				h.log.Warn("cannot write the hand-over file; unless another agent does, the NodeManager will use its own figures", "error", err)
			} else if err == nil && failing {
				h.log.Info("the hand-over file is written again")
			}
			failing, written = err != nil, written || err == nil
		}
	}
}

// write replaces the file atomically. It does not sync: after a crash of the
// machine, the content is of no use.
func (h *Handover) write(s *metric.Snapshot) error {
	if err := h.lock.acquire(); err != nil {
		return err
	}
	h.text = h.encode(h.text[:0], s)
	return replaceFile(h.path, h.text, 0o644)
}

// replaceFile writes a file atomically, and follows no symbolic link.
func replaceFile(path string, content []byte, mode fs.FileMode) error {
	temp := path + ".tmp"
	create := func() (*os.File, error) { return os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode) }
	file, err := create()
	if errors.Is(err, fs.ErrExist) && os.Remove(temp) == nil {
		file, err = create()
	}
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Chmod(mode), file.Close()); err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}

func (h *Handover) encode(b []byte, s *metric.Snapshot) []byte {
	b = fmt.Appendf(b, handoverMagic+"1 %s %d %d %d\n",
		h.run, s.Time.UnixMilli(), max(0, s.Time.Sub(h.began).Milliseconds()), s.MaxAge().Milliseconds())
	for i := range s.Containers {
		c := &s.Containers[i]
		if c.Runtime != metric.YARN || c.PID <= 0 {
			continue // the plug-in knows a container by its pid alone
		}
		m := &c.Metrics
		b = strconv.AppendInt(b, int64(c.PID), 10)
		b = append(append(b, ' '), c.ID...)
		b = append(append(b, ' '), cmp.Or(c.Source.CPU, "-")...)
		for _, v := range [...]metric.Value{
			m.CPUSeconds.Mul(metric.Of(1e6)), m.CPUPerCorePercent.Mul(metric.Of(1e4)),
			m.MemoryRSSBytes, m.MemoryVirtualBytes,
			// A cgroup counts a shared page once and a tree once per process,
			// so the settled RSS could otherwise exceed the total RSS.
			m.YARNSettledRSSBytes.Min(m.MemoryRSSBytes), m.YARNSettledVirtualBytes,
		} {
			if f, ok := v.Float(); ok && f >= 0 && f < 1<<62 {
				b = strconv.AppendInt(append(b, ' '), int64(f+0.5), 10)
			} else {
				b = append(b, " -"...)
			}
		}
		b = append(b, '\n')
	}
	return append(b, "end\n"...)
}
