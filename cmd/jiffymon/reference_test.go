package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"jiffymon/internal/agent"
	"jiffymon/internal/config"
)

var update = flag.Bool("update", false, "rewrite generated files")

func TestConfigurationReferenceIsCurrent(t *testing.T) {
	const (
		page   = "../../docs/configuration.md"
		marker = "<!-- The rest is generated: go test ./cmd/jiffymon -run Reference -update -->\n"
	)
	data, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	prose, got, found := strings.Cut(strings.ReplaceAll(string(data), "\r\n", "\n"), marker)
	if !found {
		t.Fatalf("%s lacks the line %s", page, marker)
	}
	want := reference(newRootCommand(&app{stdout: io.Discard, stderr: io.Discard}))
	if *update {
		if err := os.WriteFile(page, []byte(prose+marker+want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if got != want {
		t.Errorf("%s is stale: run go test ./cmd/jiffymon -run Reference -update", page)
	}
}

// reference has a table for the settings of every command, one for those of
// sampling, and one for what each command adds.
func reference(root *cobra.Command) string {
	shared := pflag.NewFlagSet("", pflag.ContinueOnError)
	shared.SortFlags = false
	declareSampling(shared, new(agent.Sampling))

	var samplers []string
	var own strings.Builder
	for _, cmd := range root.Commands() {
		rows := referenceRows(cmd.NonInheritedFlags())
		if cmd.Flags().Lookup("cpu-source") != nil {
			samplers = append(samplers, "`"+cmd.Name()+"`")
			sharedRows := referenceRows(shared)
			rows = slices.DeleteFunc(rows, func(row string) bool { return slices.Contains(sharedRows, row) })
		}
		own.WriteString(referenceTable("`"+cmd.Name()+"`", rows))
	}
	return referenceTable("Every command", referenceRows(root.PersistentFlags())) +
		referenceTable("Sampling: "+strings.Join(samplers, ", "), referenceRows(shared)) + own.String()
}

func referenceTable(title string, rows []string) string {
	if len(rows) == 0 {
		return ""
	}
	return "\n### " + title + "\n\n| Flag and key | Default | Meaning | Accepts |\n|---|---|---|---|\n" + strings.Join(rows, "")
}

func referenceRows(flags *pflag.FlagSet) []string {
	escape := strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`, "[", `\[`, "$", `\$`).Replace
	var rows []string
	flags.VisitAll(func(f *pflag.Flag) {
		if !config.IsSetting(f) || f.Hidden {
			return
		}
		def := ""
		if f.DefValue != "" {
			def = "`" + f.DefValue + "`"
		}
		_, usage := pflag.UnquoteUsage(f)
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s | %s |\n", f.Name, def, escape(usage), escape(config.Accepts(f))))
	})
	return rows
}
