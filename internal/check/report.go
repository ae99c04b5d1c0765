package check

import (
	"fmt"
	"io"
	"strings"

	"jiffymon/internal/view/table"
)

// A level says how much a finding matters.
type level string

const (
	fine   level = "ok"
	notice level = "note" // something is missing, and no setting asked for it
	broken level = "FAIL" // something that was configured cannot work
)

type finding struct {
	level            level
	text, cause, fix string
}

// A Report is a list of sections. Its texts may hold unprintable names, which Write cleans.
type Report struct{ sections []*Section }

// A Section is a titled list of findings. An empty one is not written.
type Section struct {
	title    string
	findings []finding
}

// Section adds a section.
func (r *Report) Section(title string) *Section {
	s := &Section{title: title}
	r.sections = append(r.sections, s)
	return s
}

// OK states something that is in order.
func (s *Section) OK(format string, args ...any) {
	s.findings = append(s.findings, finding{level: fine, text: fmt.Sprintf(format, args...)})
}

// Problem states something that does not work. It is a failure if the
// operator has configured it. The fix may be empty.
func (s *Section) Problem(configured bool, text, fix string) {
	f := finding{level: notice, text: text, fix: fix}
	if configured {
		f.level = broken
	}
	s.findings = append(s.findings, f)
}

// Failures counts the things that were configured and cannot work.
func (r *Report) Failures() (n int) {
	for _, s := range r.sections {
		for _, f := range s.findings {
			if f.level == broken {
				n++
			}
		}
	}
	return n
}

// Write writes the report within 80 columns.
func (r *Report) Write(w io.Writer) error {
	const width = 80
	var b strings.Builder
	paragraph := func(label, text string) {
		for _, line := range table.Wrap(text, width-len(label)) {
			b.WriteString(label + line + "\n")
			label = strings.Repeat(" ", len(label))
		}
	}
	for _, s := range r.sections {
		if len(s.findings) == 0 {
			continue
		}
		b.WriteString(s.title + "\n")
		for _, f := range s.findings {
			paragraph(fmt.Sprintf("  %-4s  ", f.level), f.text)
			paragraph("        cause: ", f.cause)
			paragraph("        fix:   ", f.fix)
		}
		b.WriteString("\n")
	}
	if n := r.Failures(); n > 0 {
		fmt.Fprintf(&b, "Configured but not working: %d. See FAIL above.\n", n)
	} else {
		b.WriteString("Nothing that is configured has failed.\n")
	}
	_, err := io.WriteString(w, b.String())
	return err
}
