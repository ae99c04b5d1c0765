package bpf

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/cilium/ebpf/btf"

	"jiffymon/cgroup"
	"jiffymon/internal/kernel"
	"jiffymon/internal/nodetest"
	"jiffymon/internal/privilege"
)

func TestMain(m *testing.M) { nodetest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// load loads the programs for a root of cgroups, or for processes if that is empty.
func load(t *testing.T, root string) *Programs {
	t.Helper()
	nodetest.NeedRoot(t)
	opts := Options{Processes: root == ""}
	if root != "" {
		opts.Cgroups = must(cgroup.Open(root))
	}
	p, err := Load(opts)
	if err != nil {
		nodetest.Skip(t, "needs eBPF: "+err.Error())
	}
	t.Cleanup(func() { p.Close() })
	for _, f := range p.Features {
		// One program calls functions that only the newest kernels have.
		if f.Err != nil && (f.Name != "memory_stat" || must(btf.LoadKernelSpec()).TypeByName("bpf_mem_cgroup_page_state", new(*btf.Func)) == nil) {
			t.Fatalf("%s did not load: %v", f.Name, f.Err)
		}
	}
	return p
}

func TestWithoutPrivilegesNothingIsLoaded(t *testing.T) {
	p, err := Load(Options{})
	if privilege.MayLoadBPF() == errors.Is(err, ErrPrivileges) {
		t.Errorf("got %v, %v", p, err)
	}
}

// offsets returns where a struct's numbers begin, and its size.
func offsets(typ reflect.Type, base int) (all []int) {
	for field := range typ.Fields() {
		if at := base + int(field.Offset); field.Type.Kind() == reflect.Struct {
			all = append(all, offsets(field.Type, at)...)
		} else {
			all = append(all, at)
		}
	}
	return all
}

func offsetsInC(typ *btf.Struct, base int) (all []int) {
	for _, member := range typ.Members {
		at := base + int(member.Offset.Bytes())
		if inner, nested := btf.As[*btf.Struct](member.Type); nested {
			all = append(all, offsetsInC(inner, at)...)
		} else {
			all = append(all, at)
		}
	}
	return all
}

func TestStructsHaveTheSameLayoutInBothLanguages(t *testing.T) {
	for _, c := range []struct {
		object, name string
		value        any
	}{
		{"cgroups", "cgroup_row", kernel.CgroupRow{}},
		{"lives", "life_key", lifeKey{}},
		{"lives", "life", life{}},
		{"lives", "removal", removal{}},
		{"tasks", "process_row", kernel.ProcessRow{}},
		{"tasks", "task_event", kernel.Event{}},
	} {
		var inC *btf.Struct
		if err := must(readObject(c.object, nil)).Types.TypeByName(c.name, &inC); err != nil {
			t.Fatal(err)
		}
		typ := reflect.TypeOf(c.value)
		if got, want := offsets(typ, 0), offsetsInC(inC, 0); !slices.Equal(got, want) || int(typ.Size()) != int(inC.Size) {
			t.Errorf("%v has %d bytes with fields at %v, and %s has %d with %v", typ, typ.Size(), got, c.name, inC.Size, want)
		}
	}
}
