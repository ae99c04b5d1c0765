package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"jiffymon/internal/view/table"
)

// A report lays out findings within 80 columns, those that need action first. It cleans
// any unprintable names in them.
type report struct {
	findings []finding
	topic    string // of the next findings
	failures int
}

type finding struct {
	topic, level, text string
	diagnosis
}

// The levels of findings.
const (
	levelOK   = "ok"
	levelNote = "note"
	levelFail = "FAIL"
)

// An urgency says in which part of the report a finding is.
type urgency int

const (
	broken     urgency = iota // it is configured and does not work
	improvable                // it has a fix
	settled
)

func (f *finding) urgency() urgency {
	switch {
	case f.level == levelFail:
		return broken
	case f.fix != "":
		return improvable
	}
	return settled
}

func (f *finding) heading() string {
	return [...]string{broken: "Needs action: ", improvable: "Could be better: ", settled: ""}[f.urgency()] + f.topic
}

func (r *report) section(title string) { r.topic = title }

// ok states something that is in order.
func (r *report) ok(format string, args ...any) {
	r.add(levelOK, fmt.Sprintf(format, args...), diagnosis{})
}

// problem states something that does not work. It is a failure if the
// operator has configured it. The fix may be empty.
func (r *report) problem(configured bool, text, fix string) {
	level := levelNote
	if configured {
		level = levelFail
		r.failures++
	}
	r.add(level, text, diagnosis{fix: fix})
}

func (r *report) add(level, text string, d diagnosis) {
	r.findings = append(r.findings, finding{r.topic, level, text, d})
}

// String returns the verdict and the findings.
func (r *report) String() string {
	var b strings.Builder
	fmt.Fprintln(&b, r.verdict())
	findings := slices.Clone(r.findings)
	slices.SortStableFunc(findings, func(a, b finding) int { return cmp.Compare(a.urgency(), b.urgency()) })
	for i, f := range findings {
		if i == 0 || f.heading() != findings[i-1].heading() {
			fmt.Fprintf(&b, "\n%s\n", f.heading())
		}
		writeParagraph(&b, fmt.Sprintf("  %-4s  ", f.level), f.text)
		writeParagraph(&b, "        cause: ", f.cause)
		writeParagraph(&b, "        fix:   ", f.fix)
	}
	if r.failures > 0 { // the top has scrolled off the screen by now
		fmt.Fprintf(&b, "\n%s See FAIL at the top.\n", r.verdict())
	}
	return b.String()
}

func (r *report) verdict() string {
	if r.failures > 0 {
		return fmt.Sprintf("Configured but not working: %d.", r.failures)
	}
	return "Nothing that is configured has failed."
}

func writeParagraph(b *strings.Builder, label, text string) {
	for _, line := range table.Wrap(text, table.DefaultWidth-len(label)) {
		b.WriteString(label + line + "\n")
		label = strings.Repeat(" ", len(label))
	}
}
