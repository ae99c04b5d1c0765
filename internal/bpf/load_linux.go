package bpf

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"jiffymon/internal/kernel"
	"jiffymon/internal/privilege"
)

//go:embed objects/*.o
var objects embed.FS

// Load loads what it can. It fails only if no program can work in this process.
func Load(opts Options) (*Programs, error) {
	if !privilege.MayLoadBPF() {
		return nil, ErrPrivileges
	}
	if offsets, _ := os.ReadFile("/proc/self/timens_offsets"); bytes.ContainsAny(offsets, "123456789") { // none before Linux 5.6
		return nil, errors.New("our time namespace has other clocks than the kernel")
	}
	if unsafe.Sizeof(uintptr(0)) != 8 {
		return nil, errors.New("it needs a 64-bit system")
	}
	l := &loader{Programs: new(Programs), types: btf.NewCache()}
	if _, err := l.types.Kernel(); err != nil {
		return nil, fmt.Errorf("the kernel does not describe its types (CONFIG_DEBUG_INFO_BTF): %w", err)
	}
	if opts.Cgroups != nil {
		l.note(Totals, l.loadLives(opts.Cgroups))
		l.loadCgroups(opts.Cgroups)
	}
	if opts.Processes {
		l.note(Processes, l.loadTasks())
	}
	return l.Programs, nil
}

type loader struct {
	*Programs
	types *btf.Cache
}

func (l *loader) note(feature string, err error) {
	l.Features = append(l.Features, Feature{feature, err})
}

func (l *loader) closeLater(closers ...io.Closer) { l.closers = append(l.closers, closers...) }

// closeFunc adapts a Close method that cannot fail.
type closeFunc func()

func (f closeFunc) Close() error {
	f()
	return nil
}

// readObject parses an object, and sets its constants.
func readObject(name string, constants map[string]any) (*ebpf.CollectionSpec, error) {
	data, err := objects.ReadFile("objects/" + name + ".o")
	if err != nil {
		return nil, err
	}
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if cpus := spec.Variables["possible_cpus"]; cpus != nil {
		count, err := ebpf.PossibleCPU()
		if err = errors.Join(err, cpus.Set(uint32(count))); err != nil {
			return nil, err
		}
	}
	for name, value := range constants {
		if err := spec.Variables[name].Set(value); err != nil {
			return nil, err
		}
	}
	return spec, nil
}

// load loads the programs of an object for which keep is true. They use the shared
// maps in place of their own.
func (l *loader) load(spec *ebpf.CollectionSpec, shared map[string]*ebpf.Map, keep func(program string) bool) (*ebpf.Collection, error) {
	chosen := *spec
	chosen.Programs = maps.Clone(spec.Programs)
	maps.DeleteFunc(chosen.Programs, func(name string, _ *ebpf.ProgramSpec) bool { return !keep(name) })
	loaded, err := ebpf.NewCollectionWithOptions(&chosen, ebpf.CollectionOptions{Cache: l.types, MapReplacements: shared})
	if err != nil {
		if _, refused := errors.AsType[*ebpf.VerifierError](err); refused {
			err = errors.New(err.Error()) // without the verifier's log, which can be megabytes
		}
		return nil, err
	}
	l.closeLater(closeFunc(loaded.Close))
	return loaded, nil
}

// attach attaches programs to their tracepoints, in order, until detach is called.
func attach(programs ...*ebpf.Program) (detach closeFunc, err error) {
	var links []link.Link
	detach = func() {
		for _, l := range links {
			_ = l.Close() // closing the descriptor cannot fail
		}
	}
	for _, program := range programs {
		l, err := link.AttachTracing(link.TracingOptions{Program: program})
		if err != nil {
			detach()
			return nil, fmt.Errorf("attach %v: %w", program, err)
		}
		links = append(links, l)
	}
	return detach, nil
}

// bytesOf returns the memory of values that hold no pointers.
func bytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(*new(T))))
}

// bytesAt is bytesOf for one value.
func bytesAt[T any](value *T) []byte { return bytesOf(unsafe.Slice(value, 1)) }

// lostBy counts the events that some programs had no room for, and those that they
// never saw: the kernel skips a program that is already running on the same CPU.
func lostBy(loaded *ebpf.Collection) (lost uint64) {
	_ = loaded.Variables["lost"].Get(&lost) // fails only for a variable of another size
	for _, program := range loaded.Programs {
		if stats, err := program.Stats(); err == nil {
			lost += stats.RecursionMisses
		}
	}
	return lost
}

// A clock converts the programs' times, which are nanoseconds since boot.
type clock struct {
	now       time.Time
	sinceBoot uint64
}

func readClock() (c clock) {
	c.now = kernel.Timed(func() {
		var t unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t) // every kernel with eBPF has this clock
		c.sinceBoot = uint64(t.Nano())
	})
	return c
}

// time gives the zero time for 0.
func (c clock) time(sinceBoot uint64) time.Time {
	if sinceBoot == 0 {
		return time.Time{}
	}
	return c.now.Add(time.Duration(sinceBoot - c.sinceBoot))
}
