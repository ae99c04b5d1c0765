package inspect

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

// tableFigures is how many of the figures the table has.
const tableFigures = cpuSeconds + 1

// definitions gives each figure its key and unit and, if the table has it, its title.
var definitions = [figureCount]struct {
	key, title string
	unit       metric.Unit
}{
	cpuPercent:    {"cpu_per_core_percent", "CPU%", metric.Percent},
	userPercent:   {"cpu_user_percent", "USER%", metric.Percent},
	systemPercent: {"cpu_system_percent", "SYS%", metric.Percent},
	waitPercent:   {"cpu_wait_percent", "WAIT%", metric.Percent},
	cpuSeconds:    {"cpu_seconds", "TIME", metric.Seconds},
	userSeconds:   {"cpu_user_seconds", "", metric.Seconds},
	systemSeconds: {"cpu_system_seconds", "", metric.Seconds},
	waitSeconds:   {"cpu_wait_seconds", "", metric.Seconds},
}

// number formats an id. An unknown id, 0, gives "".
func number(id int) string {
	if id == 0 {
		return ""
	}
	return strconv.Itoa(id)
}

// WriteTable writes the report for people.
func (r *Report) WriteTable(w io.Writer) error {
	ids := []string{"PID", "TID", "NID", "S"}
	if r.pooled {
		ids = []string{"PID", "THREADS"}
	} else if slices.ContainsFunc(r.threads, func(t thread) bool { return t.InnerTID != t.TID }) {
		ids = slices.Insert(ids, 2, "INNER")
	}
	var columns []table.Column
	for _, title := range ids {
		columns = append(columns, table.Column{Title: title, Right: true})
	}
	for _, d := range definitions[:tableFigures] {
		columns = append(columns, table.Column{Title: d.title, Right: true})
	}
	list := table.New(append(columns, table.Column{Title: "NAME"})...)
	for _, t := range r.threads {
		cells := map[string]string{"PID": number(t.PID), "TID": number(t.TID), "INNER": number(t.InnerTID), "NID": t.NID, "S": t.State, "THREADS": number(t.Count)}
		var row []string
		for _, title := range ids {
			row = append(row, cells[title])
		}
		for i, d := range definitions[:tableFigures] {
			row = append(row, table.Format(t.figures[i], d.unit))
		}
		list.Add(append(row, t.Name)...)
	}
	_, err := io.WriteString(w, strings.Join(slices.Concat([]string{r.summary()}, list.Lines(0), r.notes()), "\n")+"\n")
	return err
}

func (r *Report) summary() string {
	var cpu metric.Total
	count := 0
	for _, t := range r.threads {
		cpu.Add(t.figures[cpuPercent])
		count += t.Count
	}
	atLeast := ""
	if cpu.Missing()+r.ended > 0 {
		atLeast = "at least "
	}
	return fmt.Sprintf("%s  threads: %d  CPU: %s%s%% of one core over %s", r.time.Format(time.TimeOnly),
		count, atLeast, table.Format(cpu.Partial(), metric.Percent), table.Format(metric.Of(r.window.Seconds()), metric.Seconds))
}

// notes says what the table lacks, and why.
func (r *Report) notes() (lines []string) {
	for _, reason := range metric.Reasons() {
		var titles []string
		for i, d := range definitions[:tableFigures] {
			if slices.ContainsFunc(r.threads, func(t thread) bool { return t.figures[i] == metric.Absent(reason) }) {
				titles = append(titles, d.title)
			}
		}
		if titles != nil {
			lines = append(lines, fmt.Sprintf("(- in %s: %s)", strings.Join(titles, ", "), reason))
		}
	}
	if r.ended > 0 {
		lines = append(lines, fmt.Sprintf("(threads that ended meanwhile, and are not counted: %d)", r.ended))
	}
	return lines
}

// WriteJSON writes the report as one line of JSON.
func (r *Report) WriteJSON(w io.Writer) error {
	type entry struct {
		thread
		Metrics     map[string]metric.Value  `json:"metrics"`
		Unavailable map[string]metric.Reason `json:"unavailable"`
	}
	entries := make([]entry, len(r.threads))
	for i, t := range r.threads {
		e := entry{t, map[string]metric.Value{}, map[string]metric.Reason{}}
		for j, d := range definitions {
			e.Metrics[d.key] = t.figures[j]
			if reason, absent := t.figures[j].Reason(); absent {
				e.Unavailable[d.key] = reason
			}
		}
		entries[i] = e
	}
	return json.NewEncoder(w).Encode(struct {
		Time          time.Time `json:"time"`
		WindowSeconds float64   `json:"window_seconds"`
		Ended         int       `json:"ended"`
		Threads       []entry   `json:"threads"`
	}{r.time.UTC(), r.window.Seconds(), r.ended, entries})
}

// WriteCSV writes a row for each thread or pool, after the titles if asked to.
func (r *Report) WriteCSV(w io.Writer, withTitles bool) error {
	var rows [][]string
	if withTitles {
		titles := []string{"time", "pid", "tid", "inner_tid", "nid", "name", "state", "count"}
		for _, d := range definitions {
			titles = append(titles, d.key)
		}
		rows = append(rows, titles)
	}
	for _, t := range r.threads {
		row := []string{table.CSVTime(r.time), number(t.PID), number(t.TID), number(t.InnerTID), t.NID,
			table.CSVText(t.Name), table.CSVText(t.State), number(t.Count)}
		for _, v := range t.figures {
			row = append(row, table.CSVValue(v))
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}
