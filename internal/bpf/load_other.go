//go:build !linux

package bpf

import "errors"

// Load fails on this system.
func Load(Options) (*Programs, error) { return nil, errors.ErrUnsupported }
