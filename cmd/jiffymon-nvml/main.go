//go:build linux && cgo

// Command jiffymon-nvml reads NVIDIA's GPUs for jiffymon, which starts it. It is a
// program of its own because NVIDIA's library needs cgo, and a call into it can
// hang or crash.
//
// It writes a line of JSON when it is ready, and a reading for each line of input.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"jiffymon/internal/gpu"
	"jiffymon/internal/gpu/nvidia"
)

func main() {
	signal.Ignore(os.Interrupt) // Ctrl-C is for jiffymon, whose end closes our input
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 0:
		err = gpu.Serve(os.Stdin, os.Stdout, nvidia.New(nvml.New()))
	case slices.Equal(args, []string{gpu.DetachFlag}):
		copied := exec.Command(os.Args[0])
		copied.Stdin, copied.Stdout = os.Stdin, os.Stdout
		err = copied.Start()
	default:
		fmt.Fprintln(os.Stderr, "jiffymon-nvml takes no arguments: jiffymon starts it. Press Enter for each reading.")
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "jiffymon-nvml:", err)
		os.Exit(1)
	}
}
