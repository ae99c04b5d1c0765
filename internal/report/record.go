package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// WriteRecordText writes what one job cost, for people, with a line for each note.
func WriteRecordText(w io.Writer, rec *metric.Record, notes ...string) error {
	m := &rec.Metrics
	seconds := func(v metric.Value) string { return describe(v, metric.Seconds, "") }
	percent := func(v metric.Value) string { return describe(v, metric.Percent, "%") }
	bytes := func(v metric.Value) string { return describe(v, metric.Bytes, "") }
	text := fmt.Sprintf(`%s: exit status %s after %s
  CPU time  %s: user %s, system %s
  CPU use   mean %s, p95 %s, peak %s (one core is 100%%)
  memory    mean %s, peak %s
  disk      read %s, written %s
`,
		rec.Name, m.ExitCode, seconds(m.DurationSeconds),
		seconds(m.CPUSeconds), seconds(m.CPUUserSeconds), seconds(m.CPUSystemSeconds),
		percent(m.CPUMeanPercent), percent(m.CPUP95Percent), percent(m.CPUPeakPercent),
		bytes(m.MemoryMeanBytes), bytes(m.MemoryPeakBytes), bytes(m.IOReadBytes), bytes(m.IOWriteBytes))
	if m.GPUMemoryPeakBytes.Available() && m.GPUMemoryPeakBytes != metric.Of(0) {
		text += fmt.Sprintf("  GPU       time %s, peak memory %s, share of energy %s\n",
			seconds(m.GPUSeconds), bytes(m.GPUMemoryPeakBytes), describe(m.GPUEnergyJoules, metric.Joules, ""))
	}
	if len(notes) > 0 {
		text += "  " + strings.Join(notes, "\n  ") + "\n"
	}
	if !rec.Complete {
		text += "  incomplete: some of its processes still run\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

func describe(v metric.Value, unit metric.Unit, suffix string) string {
	if reason, absent := v.Reason(); absent {
		suffix = " (" + reason.String() + ")"
	}
	return table.Format(v, unit) + suffix
}

// WriteRecordCSV writes a header and the row of one record.
func WriteRecordCSV(w io.Writer, rec *metric.Record) error {
	catalogue := metric.LifetimeCatalogue()
	row := []string{table.CSVText(rec.Node), table.CSVText(rec.Name), table.CSVTime(rec.Start), table.CSVTime(rec.End), strconv.FormatBool(rec.Complete)}
	return csv.NewWriter(w).WriteAll([][]string{
		table.AppendCSVKeys([]string{"node", "name", "start", "end", "complete"}, catalogue),
		table.AppendCSVValues(row, catalogue, &rec.Metrics),
	})
}
