//go:build !linux

package kernel

import (
	"errors"
	"runtime"
	"time"
)

// Readers call Tick before they open a Root, so the other functions are not reached.

func unsupported() error { return errors.New("sampling needs Linux, and this is " + runtime.GOOS) }

// Tick fails outside Linux.
func Tick() (time.Duration, error) { return 0, unsupported() }

// SeesAllProcesses is false outside Linux.
func SeesAllProcesses() bool { return false }

func onKernelFS(string) bool                                  { return false }
func descriptorLimit() int                                    { return 0 }
func birth(string) uint64                                     { return 0 }
func open([]byte, bool) (int, error)                          { return -1, unsupported() }
func stat([]byte) (Info, error)                               { return Info{}, unsupported() }
func pread(int, []byte, int64) (int, error)                   { return 0, unsupported() }
func closeFD(int)                                             {}
func listDirectories(int, []byte, func([]byte, uint64)) error { return unsupported() }
