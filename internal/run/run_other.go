//go:build !linux

package run

import "errors"

// Measure needs Linux.
func Measure(string, []string, Options) (*Result, error) { return nil, errors.ErrUnsupported }

// Delegate needs Linux.
func Delegate([]string) (int, error) { return 0, errors.ErrUnsupported }

// InheritedChildren needs Linux.
func InheritedChildren() bool { return false }

// PassOnInterrupt needs Linux.
func PassOnInterrupt(int) {}
