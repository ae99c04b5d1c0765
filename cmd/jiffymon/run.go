package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"jiffymon/internal/agent"
	"jiffymon/internal/config"
	"jiffymon/internal/gpu"
	"jiffymon/internal/report"
	"jiffymon/internal/run"
)

// The statuses that a shell gives a command which it cannot start.
const (
	exitNotExecutable = 126
	exitNotFound      = 127
)

type runCommand struct {
	*app
	opts           run.Options
	gpus           agent.GPUs
	format, output string
}

func newRunCommand(app *app) *cobra.Command {
	c := &runCommand{app: app}
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run a command and report what its whole tree cost",
		Long: `Run starts a command, waits for it and for every process that it leaves behind,
and reports their CPU, memory, disk and GPU use. It says so if the command was
OOM-killed. It needs no privileges and no cgroup.

Input, output and signals pass through, and it exits as the command did.`,
		Example: `  jiffymon run -- make -j8
  jiffymon run --format json --output cost.json -- ./nightly.sh
  jiffymon run --max-wait 0 -- ./start-server.sh`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return config.Errorf("no command to run: want jiffymon run -- COMMAND [ARGUMENT...]")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error { return c.run(args) },
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the command is its own
	config.Var(flags, &c.format, "format", "table", config.Enum("table", "json", "csv"), "form of the report: table, json or csv")
	config.Var(flags, &c.output, "output", "", config.Path().OrEmpty(), "file to write the report to (default: stderr)")
	config.Var(flags, &c.opts.Monitor.Interval, "interval", 200*time.Millisecond, config.Duration(10*time.Millisecond, time.Hour), "time between samples of memory and CPU use")
	config.Var(flags, &c.opts.MaxWait, "max-wait", 0, config.Duration(0, 365*24*time.Hour), "time to wait for processes that outlive the command (default: until they end)")
	declareNode(flags, &c.opts.Monitor)
	declareSysRoot(flags, &c.opts.Monitor)
	declareGPUs(flags, &c.gpus, time.Second)
	// Accept the flags that find containers, so that one command line can serve
	// every command that samples.
	for _, name := range []string{"cgroup-root", "discover", "pid", "cgroup", "yarn-conf", "yarn-cpu-limit", "yarn-vcores"} {
		flags.String(name, "", "has no effect")
		flags.Lookup(name).Hidden = true
	}
	return cmd
}

func (c *runCommand) run(args []string) error {
	if runtime.GOOS != "linux" {
		return errors.New("run needs Linux, and this is " + runtime.GOOS)
	}
	measure := c.measure
	if run.InheritedChildren() {
		measure = c.delegate
	}
	status, err := measure(args)
	if err != nil || status == exitDone {
		return err
	}
	run.PassOnInterrupt(status)
	return exitStatusError(status)
}

// delegate leaves the work to a new copy of this process, which has no children.
func (c *runCommand) delegate(args []string) (status int, err error) {
	line := []string{os.Args[0], "run", "--config="} // the file may be a pipe, which we have drained
	for _, s := range c.All() {
		if s.Origin != "" && s.Name != config.FileFlag {
			line = append(line, "--"+s.Name+"="+s.Value)
		}
	}
	return run.Delegate(append(append(line, "--"), args...))
}

// measure runs a command as a child of this process, and reports on it.
func (c *runCommand) measure(args []string) (status int, err error) {
	path, err := exec.LookPath(args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // a shell obeys a "." in PATH too
		return c.cannotStart(args[0], errors.Unwrap(err)), nil
	}
	gpus, err := c.openGPUs()
	if err != nil {
		return 0, err
	}
	defer gpus.Close()
	out, finish := c.stderr, func() error { return nil }
	if c.output != "" {
		// Create the file first, so that a wrong path fails now and not after hours.
		file, err := os.Create(c.output)
		if err != nil {
			return 0, c.Invalid("output", "%w", errors.Unwrap(err))
		}
		out, finish = file, file.Close
	}
	c.opts.Monitor.Logger, c.opts.LimitWait = c.Log, c.Given("max-wait")
	rec, err := run.Measure(path, args, c.opts)
	if err != nil {
		_ = finish() // nothing was written
		if refusal, ok := errors.AsType[*exec.Error](err); ok {
			return c.cannotStart(args[0], refusal.Err), nil
		}
		return 0, err
	}
	if rec.OOMNote != "" && c.output != "" { // the report may never be read
		fmt.Fprintf(c.stderr, "jiffymon: %s: %s\n", rec.Name, rec.OOMNote)
	}
	code, _ := rec.Metrics.ExitCode.Float()
	if err := errors.Join(c.write(out, rec), finish()); err != nil {
		fmt.Fprintln(c.stderr, "jiffymon: write the report:", oneLine(err.Error()))
		if c.output != "" {
			_ = c.write(c.stderr, rec) // so that the report is not lost
		}
		return cmp.Or(int(code), exitFailed), nil
	}
	return int(code), nil
}

// openGPUs comes before this process becomes a subreaper, which would adopt the
// helper and wait for it.
func (c *runCommand) openGPUs() (*gpu.Reader, error) {
	gpus, err := c.gpus.Open(&c.Env, &c.opts.Monitor, true)
	if err == nil && os.Getpid() != 1 { // init adopts it anyway
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		gpus.Start(ctx)
	}
	return gpus, err
}

func (c *runCommand) cannotStart(name string, cause error) (status int) {
	fmt.Fprintln(c.stderr, oneLine(fmt.Sprintf("jiffymon: cannot run %q: %v", name, cause)))
	if errors.Is(cause, exec.ErrNotFound) || errors.Is(cause, fs.ErrNotExist) {
		return exitNotFound
	}
	return exitNotExecutable
}

func (c *runCommand) write(w io.Writer, rec *run.Result) error {
	switch c.format {
	case "json":
		return json.NewEncoder(w).Encode(&rec.Record)
	case "csv":
		return report.WriteRecordCSV(w, &rec.Record)
	}
	var notes []string
	if rec.OOMNote != "" {
		notes = append(notes, rec.OOMNote)
	}
	if rec.LostChildren {
		notes = append(notes, "CPU time is a lower bound: a process in it ignores SIGCHLD")
	}
	return report.WriteRecordText(w, &rec.Record, notes...)
}
