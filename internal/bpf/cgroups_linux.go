package bpf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"jiffymon/cgroup"
	"jiffymon/internal/kernel"
)

// cgroups is a [cgroup.RowSource] that is safe for concurrent use.
type cgroups struct {
	programs [kernel.PartCount]*ebpf.Program // nil where one did not load

	mu    sync.Mutex
	page  *ebpf.Memory
	links map[pass]int // descriptors
}

// A pass is one program over one hierarchy.
type pass struct {
	part  kernel.Part
	mount string
}

// pageHeader is the start of struct cgroup_page, whose rows follow.
type pageHeader struct{ Skip, Resume, Count, Flushed, FlushedLevel uint64 }

// maxPages bounds a pass, at 262,144 cgroups. The rest are read from their files.
const maxPages = 64

func (l *loader) loadCgroups(fs *cgroup.FS) {
	c := &cgroups{links: map[pass]int{}}
	l.closeLater(c)
	spec, output, failure := l.openPage(c)
	for part := range kernel.PartCount {
		mounts := fs.MountsOf(part)
		if len(mounts) == 0 {
			continue
		}
		err := failure
		if err == nil {
			err = l.loadPart(c, spec, output, pass{part, mounts[0]})
		}
		if l.note(part.String(), err); err == nil {
			l.Cgroups = c
		}
	}
}

func (l *loader) openPage(c *cgroups) (spec *ebpf.CollectionSpec, output *ebpf.Map, err error) {
	if spec, err = readObject("cgroups", nil); err != nil {
		return nil, nil, err
	}
	if output, err = ebpf.NewMap(spec.Maps["output"]); err != nil {
		return nil, nil, err
	}
	l.closeLater(output)
	c.page, err = output.Memory()
	return spec, output, err
}

func (l *loader) loadPart(c *cgroups, spec *ebpf.CollectionSpec, output *ebpf.Map, p pass) error {
	name := p.part.String()
	loaded, err := l.load(spec, map[string]*ebpf.Map{"output": output}, func(program string) bool { return program == name })
	if err != nil {
		return err
	}
	c.programs[p.part] = loaded.Programs[name]
	if _, err = c.link(p); err != nil {
		c.programs[p.part] = nil
	}
	return err
}

// Close leaves the links to the end of the process if a pass hangs.
func (c *cgroups) Close() error {
	if !c.mu.TryLock() {
		return nil
	}
	defer c.mu.Unlock()
	for _, link := range c.links {
		_ = unix.Close(link) // nothing was written
	}
	clear(c.links)
	return nil
}

// link attaches a pass's program at its first use. cilium/ebpf cannot give an
// iterator a cgroup to start from, so this makes the system call itself.
func (c *cgroups) link(p pass) (int, error) {
	if link, attached := c.links[p]; attached {
		return link, nil
	}
	if c.programs[p.part] == nil {
		return 0, errors.ErrUnsupported
	}
	dir, err := os.Open(p.mount)
	if err != nil {
		return 0, err
	}
	defer dir.Close()

	const parentsFirst = 2 // BPF_CGROUP_ITER_DESCENDANTS_PRE
	start := struct {
		order, descriptor uint32
		id                uint64
	}{order: parentsFirst, descriptor: uint32(dir.Fd())}
	link, err := call(unix.BPF_LINK_CREATE, &struct {
		program, target, attachType, flags uint32
		start                              unsafe.Pointer
		startSize                          uint64
	}{
		program: uint32(c.programs[p.part].FD()), attachType: unix.BPF_TRACE_ITER,
		start: unsafe.Pointer(&start), startSize: uint64(unsafe.Sizeof(start)),
	})
	if err != nil {
		return 0, fmt.Errorf("attach an iterator to %s: %w", p.mount, err)
	}
	c.links[p] = link
	return link, nil
}

// call makes a bpf system call that returns a descriptor.
func call[T any](command uintptr, attributes *T) (int, error) {
	fd, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attributes)), unsafe.Sizeof(*attributes))
	runtime.KeepAlive(attributes)
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

// iterate runs an iterator that writes nothing to its file.
func iterate(link int) error {
	fd, err := call(unix.BPF_ITER_CREATE, &struct{ link, flags uint32 }{link: uint32(link)})
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var nothing [1]byte
	_, err = unix.Read(fd, nothing[:])
	return err
}

func (c *cgroups) Rows(part kernel.Part, mount string, spare []kernel.CgroupRow) (rows []kernel.CgroupRow, began time.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	link, err := c.link(pass{part, mount})
	if err != nil {
		return nil, time.Time{}, err
	}
	rows = spare[:0]
	clock := readClock()
	var header pageHeader
	for range maxPages {
		if rows, err = c.readPage(link, &header, rows); err != nil {
			return nil, time.Time{}, err
		}
		if header.Resume == 0 {
			break
		}
	}
	if part == kernel.PartCPUV1 || part == kernel.PartCPUV2 {
		for i := range rows {
			at := &rows[i].Columns[kernel.CPUAt]
			*at -= min(*at, clock.sinceBoot)
		}
	}
	return rows, clock.now, nil
}

// readPage appends the rows that follow those of the page that header is from.
func (c *cgroups) readPage(link int, header *pageHeader, rows []kernel.CgroupRow) ([]kernel.CgroupRow, error) {
	*header = pageHeader{Skip: header.Resume}
	if _, err := c.page.WriteAt(bytesAt(header), 0); err != nil {
		return nil, err
	}
	if err := iterate(link); err != nil {
		return nil, err
	}
	if _, err := c.page.ReadAt(bytesAt(header), 0); err != nil {
		return nil, err
	}
	start := len(rows)
	rows = slices.Grow(rows, int(header.Count))[:start+int(header.Count)]
	if _, err := c.page.ReadAt(bytesOf(rows[start:]), int64(unsafe.Sizeof(*header))); header.Count > 0 && err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return rows, nil
}
