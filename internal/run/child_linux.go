package run

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// signalled is what a shell adds to the number of a fatal signal.
const signalled = 128

// A child is a process that shares our files and process group, and to which we
// forward signals. One goroutine both signals and reaps it,
// so no signal can go to a pid that has been reused.
type child struct {
	pid     int
	signals chan os.Signal // each must go to handle

	toldToStop bool
	ended      bool
	status     int  // as a shell gives it
	childless  bool // we have no other child either
}

// startChild returns an [exec.Error] if the program cannot be started.
func startChild(path string, args []string) (*child, error) {
	c := &child{signals: make(chan os.Signal, 64)}
	signal.Notify(c.signals, unix.SIGCHLD)
	for _, s := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM} {
		// If we caught a signal that nohup ignores, the child would no longer ignore it.
		if !signal.Ignored(s) {
			signal.Notify(c.signals, s)
		}
	}
	attr := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}}
	var err error
	if c.pid, err = syscall.ForkExec(path, args, attr); errors.Is(err, unix.ENOEXEC) {
		// Run it as a shell script without "#!", as execvp, time and env do.
		c.pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", "--", path}, args[1:]...), attr)
	}
	if err != nil {
		return nil, &exec.Error{Name: path, Err: err}
	}
	return c, nil
}

// handle passes a signal on, and reaps what has ended.
func (c *child) handle(s os.Signal) {
	c.toldToStop = c.toldToStop || asksToStop(s)
	// A terminal signals its whole foreground group, and many programs take a
	// second interrupt as the order to skip their clean-up.
	typed := (s == unix.SIGINT || s == unix.SIGQUIT) && inForeground(os.Getpid()) && inForeground(c.pid)
	if s != unix.SIGCHLD && !c.ended && !typed {
		_ = unix.Kill(c.pid, s.(syscall.Signal)) // a setuid program may refuse it
	}
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil); {
		case errors.Is(err, unix.EINTR):
		case pid <= 0:
			c.childless = errors.Is(err, unix.ECHILD)
			return
		case pid != c.pid || c.ended:
		case status.Signaled():
			c.ended, c.status = true, signalled+int(status.Signal())
		default:
			c.ended, c.status = true, status.ExitStatus()
		}
	}
}

func asksToStop(s os.Signal) bool {
	return s == unix.SIGHUP || s == unix.SIGINT || s == unix.SIGQUIT || s == unix.SIGTERM
}

// inForeground reports whether a process is in our terminal's foreground group.
func inForeground(pid int) bool {
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(terminal)
	foreground, err := unix.IoctlGetUint32(terminal, unix.TIOCGPGRP)
	if err != nil {
		return false
	}
	group, err := unix.Getpgid(pid)
	return err == nil && group == int(foreground)
}

// PassOnInterrupt kills this process with SIGINT if it is in the foreground and
// status says that SIGINT killed the command. A shell leaves its loop at Ctrl-C
// only if its child died of the signal; an exit status does not do that.
func PassOnInterrupt(status int) {
	if status == signalled+int(unix.SIGINT) && inForeground(os.Getpid()) && !signal.Ignored(unix.SIGINT) {
		signal.Reset(unix.SIGINT)
		if unix.Kill(os.Getpid(), unix.SIGINT) == nil {
			time.Sleep(time.Second) // the signal may be delivered to another thread
		}
	}
}

// InheritedChildren reports whether this process has or had children. A shell's
// children pass to the command that it execs, as in "a & exec b" or "b > >(tee log)".
// [Measure] would count them and wait for them, while they may be waiting for us.
func InheritedChildren() bool {
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) == nil && usage != (unix.Rusage{}) {
		return true
	}
	return unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil
}
