package check

import (
	"fmt"
	"strings"

	"jiffymon/internal/view/table"
)

// A report lays out findings within 80 columns, and cleans any unprintable names in them.
type report struct {
	text     strings.Builder
	heading  string // written with the next finding, so an empty section is left out
	failures int
}

func (r *report) section(title string) { r.heading = "\n" + title + "\n" }

// ok states something that is in order.
func (r *report) ok(format string, args ...any) {
	r.add("ok", fmt.Sprintf(format, args...), diagnosis{})
}

// problem states something that does not work. It is a failure if the
// operator has configured it. The fix may be empty.
func (r *report) problem(configured bool, text, fix string) {
	level := "note"
	if configured {
		level = "FAIL"
		r.failures++
	}
	r.add(level, text, diagnosis{fix: fix})
}

func (r *report) add(level, text string, d diagnosis) {
	r.text.WriteString(r.heading)
	r.heading = ""
	r.paragraph(fmt.Sprintf("  %-4s  ", level), text)
	r.paragraph("        cause: ", d.cause)
	r.paragraph("        fix:   ", d.fix)
}

func (r *report) paragraph(label, text string) {
	for _, line := range table.Wrap(text, table.DefaultWidth-len(label)) {
		r.text.WriteString(label + line + "\n")
		label = strings.Repeat(" ", len(label))
	}
}

// String returns the findings and the verdict.
func (r *report) String() string {
	verdict := "Nothing that is configured has failed."
	if r.failures > 0 {
		verdict = fmt.Sprintf("Configured but not working: %d. See FAIL above.", r.failures)
	}
	return strings.TrimPrefix(r.text.String(), "\n") + "\n" + verdict + "\n"
}
