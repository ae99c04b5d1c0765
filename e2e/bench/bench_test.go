// Package bench measures jiffymon's cost and accuracy beside its peers. Start
// it with run.sh. A missed target is reported and fails nothing, since that
// depends on the machine. A contender that leaves out a container fails the run.
package bench

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

var (
	scenarios      = pattern("scenarios", "run only the scenarios that this `regexp` matches in full")
	contenders     = pattern("contenders", "measure only the contenders that this `regexp` matches in full")
	duration       = flag.Duration("duration", 15*time.Second, "how long each measurement of CPU time lasts")
	short          = flag.Bool("short", false, "do not wait five minutes for RSS")
	baselineBinary = flag.String("baseline", "", "absolute path of an earlier jiffymon to compare with")
)

// pattern declares a flag that selects names, and by default all of them.
func pattern(name, usage string) func(string) bool {
	re := regexp.MustCompile("")
	flag.Func(name, usage, func(expr string) (err error) {
		re, err = regexp.Compile("^(?:" + expr + ")$")
		return err
	})
	return func(s string) bool { return re.MatchString(s) }
}

// scenario runs a subtest, if it is selected.
func scenario(t *testing.T, name string, run func(*testing.T)) {
	t.Helper()
	if scenarios(name) {
		fmt.Fprintln(os.Stderr, "==>", name)
		t.Run(name, run)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A table is a row of headings and then rows of cells.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

// print prints the table in Markdown, unless it has only headings.
func (t table) print(title string) {
	if len(t) < 2 {
		return
	}
	widths := make([]int, len(t[0]))
	for _, row := range t {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	fmt.Printf("\n### %s\n\n", title)
	for n, row := range t {
		for i, cell := range row {
			fmt.Printf("| %-*s ", widths[i], cell)
		}
		fmt.Println("|")
		if n == 0 {
			for _, width := range widths {
				fmt.Print("|", strings.Repeat("-", width+2))
			}
			fmt.Println("|")
		}
	}
	fmt.Println()
}
