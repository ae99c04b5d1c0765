package main

import (
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"jiffymon/internal/agent"
	"jiffymon/internal/config"
	"jiffymon/internal/progress"
)

// An app is what every command shares. Its Env is set before a command runs.
type app struct {
	agent.Env
	stdout, stderr io.Writer      // data, and everything else
	progress       *progress.Line // nil unless a long read is shown
	started        bool           // the command line was understood

	configFile, logLevel, logFormat string
}

func newRootCommand(app *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "jiffymon",
		Short: "Measure what each container really uses",
		Long: `jiffymon measures the CPU, memory and I/O of the containers on a node, and says
so when it has no figure.

Every flag is also a JIFFYMON_* variable and a key of the --config file. A flag
beats a variable, and a variable beats the file.`,
		Example: `  jiffymon sample      # figures, once
  jiffymon agent       # serve them to Prometheus`,
		Version:           buildVersion(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return app.start(cmd) },
	}
	root.SetOut(app.stdout)
	root.SetErr(app.stderr)
	root.SetVersionTemplate(versionLine())

	flags := root.PersistentFlags()
	config.Var(flags, &app.configFile, config.FileFlag, "", config.File().OrEmpty(), "YAML file whose keys are the names of flags")
	config.Var(flags, &app.logLevel, "log-level", "info", config.Enum("debug", "info", "warn", "error"), "least severe level to log: debug, info, warn or error")
	config.Var(flags, &app.logFormat, "log-format", "text", config.Enum("text", "json"), "form of the log on stderr: text or json")

	root.AddCommand(
		newAgentCommand(app),
		newHubCommand(app),
		newTopCommand(app),
		newWhyCommand(app),
		newHistoryCommand(app),
		newThreadsCommand(app),
		newRunCommand(app),
		newReportCommand(app),
		newAdviseCommand(app),
		newCheckCommand(app),
		newSampleCommand(app),
		newVersionCommand(app),
	)
	config.Prepare(root)
	return root
}

// start loads the settings of the command that is about to run.
func (a *app) start(cmd *cobra.Command) (err error) {
	a.started, a.Version = true, buildVersion()
	// These commands work even if the configuration is broken.
	switch strings.Fields(cmd.CommandPath())[1] {
	case "version", "help", "completion", cobra.ShellCompRequestCmd:
		return nil
	}
	if a.Settings, err = config.Load(cmd); err != nil {
		return err
	}
	a.Log = a.newLogger(a.stderr)
	for variable, meant := range a.UnknownVariables {
		args := []any{"variable", variable}
		if meant != "" {
			args = append(args, "did_you_mean", meant)
		}
		a.Log.Warn("ignoring a variable that is not a setting", args...)
	}
	return nil
}

func (a *app) newLogger(w io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(a.logLevel)) // the flag accepts only valid levels
	options := &slog.HandlerOptions{Level: level}
	if a.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// noArguments is [cobra.NoArgs] with a message that fits a command without subcommands.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return config.Errorf("unexpected argument %q: %s takes only flags", args[0], cmd.CommandPath())
	}
	return nil
}
