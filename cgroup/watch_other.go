//go:build !linux

package cgroup

import "errors"

// A Watcher needs Linux.
type Watcher struct{}

// NewWatcher fails outside Linux.
func (*FS) NewWatcher() (*Watcher, error) { return nil, errors.ErrUnsupported }

// Close does nothing.
func (*Watcher) Close() error { return nil }

// Wait fails.
func (*Watcher) Wait() ([]uint64, error) { return nil, errors.ErrUnsupported }

// Watch returns false.
func (*Group) Watch(*Watcher, uint64) bool { return false }
