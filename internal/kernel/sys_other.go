//go:build !linux

package kernel

import (
	"errors"
	"runtime"
)

func unsupported() error { return errors.New("sampling needs Linux, and this is " + runtime.GOOS) }

// OpenRoot fails outside Linux, so the other functions are not reached.
func OpenRoot(string, ...string) (Root, error) { return Root{}, unsupported() }

func birth(string) uint64                                     { return 0 }
func open([]byte, bool) (int, error)                          { return -1, unsupported() }
func stat([]byte) (Info, error)                               { return Info{}, unsupported() }
func pread(int, []byte, int64) (int, error)                   { return 0, unsupported() }
func closeFD(int)                                             {}
func listDirectories(int, []byte, func([]byte, uint64)) error { return unsupported() }
