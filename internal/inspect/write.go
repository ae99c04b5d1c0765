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

// nid returns the thread id in hexadecimal, as in a thread dump up to Java 18, or "".
func (t *thread) nid() string {
	if t.innerTID == 0 {
		return ""
	}
	return fmt.Sprintf("%#x", t.innerTID)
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
	titles, ids := []string{"PID", "TID", "NID", "S"}, func(t *thread) []string { return []string{number(t.tid), t.nid(), t.state} }
	switch {
	case r.pooled:
		titles, ids = []string{"PID", "THREADS"}, func(t *thread) []string { return []string{number(t.count)} }
	case slices.ContainsFunc(r.threads, func(t thread) bool { return t.innerTID != t.tid }):
		titles = []string{"PID", "TID", "INNER", "NID", "S"}
		ids = func(t *thread) []string { return []string{number(t.tid), number(t.innerTID), t.nid(), t.state} }
	}
	for _, d := range definitions {
		if d.title != "" {
			titles = append(titles, d.title)
		}
	}
	var columns []table.Column
	for _, title := range titles {
		columns = append(columns, table.Column{Title: title, Right: true})
	}
	list := table.New(append(columns, table.Column{Title: "NAME"})...)
	for i := range r.threads {
		t := &r.threads[i]
		row := append([]string{number(t.pid)}, ids(t)...)
		for j, d := range definitions {
			if d.title != "" {
				row = append(row, table.Format(t.figures[j], d.unit))
			}
		}
		list.Add(append(row, t.name)...)
	}
	_, err := io.WriteString(w, strings.Join(slices.Concat([]string{r.summary()}, list.Lines(0), r.notes()), "\n")+"\n")
	return err
}

func (r *Report) summary() string {
	var cpu metric.Total
	count := 0
	for i := range r.threads {
		cpu.Add(r.threads[i].figures[cpuPercent])
		count += r.threads[i].count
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
		for i, d := range definitions {
			if d.title != "" && slices.ContainsFunc(r.threads, func(t thread) bool { return t.figures[i] == metric.Absent(reason) }) {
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
		PID         int                      `json:"pid"`
		TID         int                      `json:"tid,omitempty"`
		InnerTID    int                      `json:"inner_tid,omitempty"`
		NID         string                   `json:"nid,omitempty"`
		Name        string                   `json:"name"`
		State       string                   `json:"state,omitempty"`
		Count       int                      `json:"count"`
		Metrics     map[string]metric.Value  `json:"metrics"`
		Unavailable map[string]metric.Reason `json:"unavailable"`
	}
	entries := make([]entry, len(r.threads))
	for i, t := range r.threads {
		e := entry{t.pid, t.tid, t.innerTID, t.nid(), t.name, t.state, t.count, map[string]metric.Value{}, map[string]metric.Reason{}}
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
		row := []string{table.CSVTime(r.time), number(t.pid), number(t.tid), number(t.innerTID), t.nid(),
			table.CSVText(t.name), table.CSVText(t.state), number(t.count)}
		for _, v := range t.figures {
			row = append(row, table.CSVValue(v))
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}
