// Command jiffymon tells a node's operator and its scheduler what each
// container really uses. See jiffymon --help.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"jiffymon/internal/config"
)

// Exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	os.Exit(execute(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs one command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	app := &app{stdout: stdout, stderr: stderr}
	root := newRootCommand(app)
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	err := root.ExecuteContext(ctx)
	if err == nil {
		return exitDone
	}
	if status, ok := errors.AsType[exitStatusError](err); ok {
		return int(status)
	}
	fmt.Fprintln(stderr, "jiffymon:", oneLine(err.Error()))
	// An error from cobra, before any command has started, is wrong usage too.
	if _, wrong := errors.AsType[*config.Error](err); wrong || !app.started {
		return exitUsage
	}
	return exitFailed
}

// An exitStatusError ends the program with that status and no further message.
type exitStatusError int

func (e exitStatusError) Error() string { return "exit status " + strconv.Itoa(int(e)) }

// oneLine makes a message, which may hold a name from outside, safe for a terminal.
func oneLine(message string) string {
	var b strings.Builder
	for _, r := range strings.NewReplacer("\n\n", "; ", "\n\t", " ", "\n", "; ").Replace(strings.TrimSpace(message)) {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// untilSignal runs a command with a context that SIGINT or SIGTERM ends. A second
// signal kills the process, in case the command is slow to stop.
func untilSignal(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)
		return run(ctx, args)
	}
}
