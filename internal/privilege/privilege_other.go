//go:build !linux

package privilege

import "errors"

// DropBPF has nothing to give up on this system.
func DropBPF() error { return nil }

// Become fails on this system.
func Become(int) error { return errors.ErrUnsupported }
