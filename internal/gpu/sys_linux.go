package gpu

import (
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"

	"jiffymon/internal/kernel"
)

func inHostPIDNamespace() bool { return kernel.SeesAllProcesses() }

// startUnprivileged starts cmd without our ambient capabilities. Those belong to a
// thread, so it clears them on a thread that ends afterwards.
func startUnprivileged(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() { // the main thread cannot end, so hold it while another does this
			defer runtime.UnlockOSThread()
			started <- startUnprivileged(cmd)
			return
		}
		_ = unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0) // before Linux 4.3 there are none
		started <- cmd.Start()
	}()
	return <-started
}
