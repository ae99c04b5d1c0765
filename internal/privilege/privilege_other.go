//go:build !linux

package privilege

// DropBPF has nothing to give up on this system.
func DropBPF() error { return nil }
