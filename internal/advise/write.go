package advise

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	view "jiffymon/internal/view/table"
	"jiffymon/metric"
)

var units = [resources]metric.Unit{metric.Cores, metric.Bytes}

type figure struct {
	key   string
	value metric.Value
}

func (w *Workload) figures() (all []figure) {
	for r, suffix := range [resources]string{"_cpu_cores", "_memory_bytes"} {
		s := &w.Sizing[r]
		all = append(all, figure{"advised" + suffix, s.Advised}, figure{"reserved" + suffix, s.Reserved}, figure{"saved" + suffix, s.Saved()}, figure{"peak" + suffix, s.Peak})
	}
	return all
}

// MarshalJSON gives the figures as a snapshot does: a number or null for each key, and the reason for each null.
func (w Workload) MarshalJSON() ([]byte, error) {
	figures, reasons, doubts := map[string]metric.Value{}, map[string]metric.Reason{}, map[string][]Doubt{}
	for _, f := range w.figures() {
		figures[f.key] = f.value
		if reason, absent := f.value.Reason(); absent {
			reasons[f.key] = reason
		}
	}
	for r, key := range [resources]string{"advised_cpu_cores", "advised_memory_bytes"} {
		if w.Sizing[r].Doubts != nil {
			doubts[key] = w.Sizing[r].Doubts
		}
	}
	return json.Marshal(struct {
		Name        string                   `json:"name"`
		Days        int                      `json:"days"`
		Metrics     map[string]metric.Value  `json:"metrics"`
		Unavailable map[string]metric.Reason `json:"unavailable"`
		Doubts      map[string][]Doubt       `json:"doubts"`
	}{w.Name, w.Days, figures, reasons, doubts})
}

// WriteCSV writes a row for each workload.
func (a *Advice) WriteCSV(w io.Writer) error {
	titles := []string{"name", "days"}
	for _, f := range new(Workload).figures() {
		titles = append(titles, f.key)
	}
	rows := [][]string{append(titles, "cpu_doubts", "memory_doubts")}
	for _, workload := range a.Workloads {
		row := []string{view.CSVText(workload.Name), strconv.Itoa(workload.Days)}
		for _, f := range workload.figures() {
			row = append(row, view.CSVValue(f.value))
		}
		for _, s := range workload.Sizing {
			row = append(row, strings.Trim(fmt.Sprint(s.Doubts), "[]"))
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func columns(first string, rest ...string) *view.Table {
	all := []view.Column{{Title: first, MinWidth: 12}}
	for _, title := range rest {
		all = append(all, view.Column{Title: title, Right: true})
	}
	return view.New(all...)
}

// request writes a size exactly, as Kubernetes takes it.
func request(r resource, size metric.Value) string {
	amount, ok := size.Float()
	switch {
	case !ok:
		return view.Dash
	case r == cpu:
		return fmt.Sprintf("%.0fm", amount*1000)
	}
	return fmt.Sprintf("%.0fMi", amount/mib)
}

// WriteTable writes the advice for people, within width where it can.
func (a *Advice) WriteTable(w io.Writer, width int) error {
	t := columns("WORKLOAD", "DAYS", "CORES", "PEAK", "ADVISED", "MEMORY", "PEAK", "ADVISED")
	var reserved, advised [resources]metric.Total
	var doubts []Doubt
	for _, workload := range a.Workloads {
		row := []string{workload.Name, strconv.Itoa(workload.Days)}
		for r := range resources {
			s, mark := &workload.Sizing[r], ""
			if s.Doubts != nil {
				mark, doubts = "?", append(doubts, s.Doubts...)
			}
			row = append(row, view.Format(s.Reserved, units[r]), view.Format(s.Peak, units[r]), request(r, s.Advised)+mark)
			if s.Saved().Available() {
				reserved[r].Add(s.Reserved)
				advised[r].Add(s.Advised)
			}
		}
		t.Add(row...)
	}
	notes := []string{fmt.Sprintf("For the day from %s, at a risk of %g%%: that share of days will need more memory, and of samples more CPU. "+
		"CORES and MEMORY are what one replica has reserved. DAYS and PEAK are of the last two weeks.", a.From.Local().Format("2006-01-02 15:04 MST"), 100*a.Risk)}
	for r, noun := range [resources]string{"cores", "of memory"} {
		if reserved[r].Whole() != metric.Of(0) {
			notes = append(notes, fmt.Sprintf("The advice reserves %s %s in place of %s.", view.Format(advised[r].Whole(), units[r]), noun, view.Format(reserved[r].Whole(), units[r])))
		}
	}
	if slices.Contains(doubts, Uncalibrated) {
		notes = append(notes, "A ? can mean that there are too few days or workloads for that risk. The size is then the last week's peak and half as much again.")
	}
	if slices.Contains(doubts, AtReservation) {
		notes = append(notes, "A ? can mean that use stopped at the reservation. If that is a limit, the need is higher than the samples show.")
	}
	return writeLines(w, t.Lines(width), notes)
}

func writeLines(w io.Writer, lines, notes []string) error {
	lines = append(lines, "")
	for _, note := range notes {
		lines = append(lines, view.Wrap(note, view.DefaultWidth)...)
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

// WriteCSV writes a row for each rule and resource.
func (b *Backtest) WriteCSV(w io.Writer) error {
	rows := [][]string{{"resource", "rule", "workload_days", "overrun_percent", "unmet_percent", "reserved", "unused_percent"}}
	for _, s := range b.Rules {
		rows = append(rows, []string{s.Resource, s.Rule, strconv.Itoa(s.Days), view.CSVValue(s.Overrun), view.CSVValue(s.Unmet), view.CSVValue(s.Size), view.CSVValue(s.Unused)})
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// WriteTable writes the backtest for people.
func (b *Backtest) WriteTable(w io.Writer, width int) error {
	t := columns("RULE", "OVERRUN", "UNMET", "RESERVES", "UNUSED")
	for _, s := range b.Rules {
		resource, unit := "Memory", units[memory]
		if s.Resource == "cpu" {
			resource, unit = "CPU", units[cpu]
		}
		rule := map[string]string{"reserved": "as reserved", "advise": fmt.Sprintf("advised at %g%%", 100*b.Risk), "vpa": "by VPA's rule", "krr": "by KRR's rule"}[s.Rule]
		t.Add(resource+" "+rule, view.WithPercentSign(s.Overrun), view.WithPercentSign(s.Unmet), view.Format(s.Size, unit), view.WithPercentSign(s.Unused))
	}
	return writeLines(w, t.Lines(width), []string{fmt.Sprintf("Each day from %s to %s was sized from the days before it. "+
		"OVERRUN is the share of days with more memory than the size, or of samples with more CPU. UNMET is the use above the size, as a share of all use. "+
		"RESERVES is the sum of the sizes on an average day.", b.From.Local().Format(time.DateOnly), b.Until.Local().Format(time.DateOnly))})
}
