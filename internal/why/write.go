package why

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"jiffymon/internal/diagnose"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// WriteText writes a report for people. Findings of several nodes come by application.
func WriteText(w io.Writer, r *diagnose.Report, width int) error {
	var lines []string
	paragraph := func(indent, text string) {
		for _, line := range table.Wrap(text, width-len(indent)) {
			lines = append(lines, indent+line)
		}
	}
	count := map[int]string{0: "nothing found", 1: "1 finding"}[len(r.Findings)]
	count = cmp.Or(count, fmt.Sprint(len(r.Findings), " findings"))
	if r.Omitted > 0 {
		count += fmt.Sprintf(", and %d earlier ones that are left out", r.Omitted)
	}
	paragraph("", fmt.Sprintf("%s, %s: %s", r.Node, Period(r.Since, r.Until), count))
	for _, c := range r.Containers {
		lines = append(lines, "")
		paragraph("", c.Text)
	}
	group := ""
	for _, f := range byApp(r.Findings) {
		if lines = append(lines, ""); f.Node != "" && appOf(f) != group {
			group = appOf(f)
			paragraph("", "== "+group)
		}
		title := []string{f.Start.Local().Format(time.DateTime), string(f.Kind), cmp.Or(f.Name, "the node")}
		if f.Node != "" {
			title = append(title, "on "+f.Node)
		}
		if f.Ongoing {
			title = append(title, "(ongoing)")
		}
		paragraph("", strings.Join(title, "  "))
		paragraph("    ", f.Text)
	}
	notes := slices.Clone(r.Notes)
	const listedGaps = 5
	for _, gap := range r.Gaps[:min(len(r.Gaps), listedGaps)] {
		if gap.End.Before(gap.Start) {
			notes = append(notes, "The clock was set back from "+Period(gap.Start, gap.End)+".")
		} else {
			notes = append(notes, "Nothing was recorded from "+Period(gap.Start, gap.End)+".")
		}
	}
	if len(r.Gaps) > listedGaps {
		notes = append(notes, "There are more gaps, which --format json lists.")
	}
	if len(notes) > 0 {
		lines = append(lines, "")
	}
	for _, note := range notes {
		paragraph("", note)
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

func appOf(f metric.Finding) string {
	switch {
	case f.App == "":
		return "no application"
	case f.Queue == "":
		return f.App
	}
	return f.App + " in " + f.Queue
}

func byApp(findings []metric.Finding) []metric.Finding {
	if len(findings) == 0 || findings[0].Node == "" {
		return findings
	}
	return slices.SortedStableFunc(slices.Values(findings), func(a, b metric.Finding) int { return cmp.Compare(appOf(a), appOf(b)) })
}

// WriteCSV writes a row for each finding.
func WriteCSV(w io.Writer, r *diagnose.Report) error {
	rows := [][]string{{"start", "end", "ongoing", "node", "kind", "container", "name", "app", "queue", "culprits", "limit_cgroup", "text"}}
	for _, f := range r.Findings {
		row := []string{table.CSVTime(f.Start), table.CSVTime(f.End), strconv.FormatBool(f.Ongoing)}
		for _, text := range []string{cmp.Or(f.Node, r.Node), string(f.Kind), f.Container, f.Name, f.App, f.Queue, strings.Join(f.Culprits, " "), f.LimitCgroup, f.Text} {
			row = append(row, table.CSVText(text))
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}
