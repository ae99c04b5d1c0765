//go:build !linux

package gpu

import "os/exec"

func inHostPIDNamespace() bool { return true }

func startUnprivileged(cmd *exec.Cmd) error { return cmd.Start() }
