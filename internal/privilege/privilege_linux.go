package privilege

import (
	"fmt"
	"syscall"

	"kernel.org/pub/linux/libs/security/libcap/cap"
)

// MayLoadBPF reports whether the process may load programs that read the kernel's memory.
func MayLoadBPF() bool {
	held := cap.GetProc()
	return has(held, cap.Effective, cap.SYS_ADMIN) || has(held, cap.Effective, cap.BPF) && has(held, cap.Effective, cap.PERFMON)
}

func has(set *cap.Set, flag cap.Flag, capability cap.Value) bool {
	held, _ := set.GetFlag(flag, capability) // a kernel that lacks a capability gives an error
	return held
}

// DropBPF gives up, on every thread and for good, the capabilities that load
// programs. CAP_SYS_ADMIN is one, since it implies the others. The kernel removes
// them from the ambient set too.
func DropBPF() error {
	set, changed := cap.GetProc(), false
	for _, capability := range []cap.Value{cap.BPF, cap.PERFMON, cap.SYS_ADMIN} {
		for _, flag := range []cap.Flag{cap.Effective, cap.Permitted, cap.Inheritable} {
			if has(set, flag, capability) {
				changed = true
				if err := set.SetFlag(flag, false, capability); err != nil {
					return err
				}
			}
		}
	}
	if !changed {
		return nil
	}
	if err := set.SetProc(); err != nil {
		return fmt.Errorf("give up the capabilities that load eBPF: %w", err)
	}
	return nil
}

// Become makes a user the owner of every thread, and gives up all capabilities.
func Become(uid int) error {
	if err := syscall.Setresuid(uid, uid, uid); err != nil {
		return fmt.Errorf("become user %d: %w", uid, err)
	}
	return cap.NewSet().SetProc() // the kernel has done that only if we were root
}
