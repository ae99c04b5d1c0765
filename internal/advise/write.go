package advise

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"jiffymon/internal/respond"
	"jiffymon/internal/usage"
	view "jiffymon/internal/view/table"
	"jiffymon/metric"
)

var units = [resources]metric.Unit{metric.Cores, metric.Bytes}

// A figure is one of a workload in JSON and CSV.
type figure struct {
	key string
	of  func(*Workload) metric.Value
}

var figures = sync.OnceValue(func() (all []figure) {
	for r, suffix := range [resources]string{"_cpu_cores", "_memory_bytes"} {
		add := func(key string, of func(*Sizing) metric.Value) {
			all = append(all, figure{key, func(w *Workload) metric.Value { return of(&w.Sizing[r]) }})
		}
		add("advised"+suffix, func(s *Sizing) metric.Value { return s.Advised })
		add("reserved"+suffix, func(s *Sizing) metric.Value { return s.Reserved })
		add("saved"+suffix, (*Sizing).Saved)
		add("peak"+suffix, func(s *Sizing) metric.Value { return s.Peak })
		add("least"+suffix, func(s *Sizing) metric.Value { return s.Least })
	}
	return append(all,
		figure{"runs", func(w *Workload) metric.Value { return w.Runs }},
		figure{"container_hours", func(w *Workload) metric.Value { return w.Hours }},
		figure{"unused_vcore_hours", func(w *Workload) metric.Value { return w.CPU().Unused }},
		figure{"unused_gib_hours", func(w *Workload) metric.Value { return w.Memory().Unused }},
		figure{"oom_kills", func(w *Workload) metric.Value { return w.Kills }},
		figure{"cpu_throttled_percent", func(w *Workload) metric.Value { return w.ThrottledPercent }},
		figure{"saved_cost", func(w *Workload) metric.Value { return w.SavedCost }})
})

// Figure returns the one that has a key in JSON.
func (w *Workload) Figure(key string) (_ metric.Value, known bool) {
	for _, f := range figures() {
		if f.key == key {
			return f.of(w), true
		}
	}
	return metric.Value{}, false
}

// MarshalJSON gives the figures as a snapshot does: a number or null for each key, and the reason for each null.
func (w *Workload) MarshalJSON() ([]byte, error) {
	values, reasons, doubts := map[string]metric.Value{}, map[string]metric.Reason{}, map[string][]string{}
	for _, f := range figures() {
		values[f.key] = f.of(w)
		if reason, absent := f.of(w).Reason(); absent {
			reasons[f.key] = reason
		}
	}
	for r, key := range [resources]string{"advised_cpu_cores", "advised_memory_bytes"} {
		if d := w.Sizing[r].Doubts; d != 0 {
			doubts[key] = d.Keys()
		}
	}
	return json.Marshal(struct {
		Name        string                   `json:"name"`
		Runtime     metric.Runtime           `json:"runtime,omitempty"`
		Queue       string                   `json:"queue,omitempty"`
		Per         Basis                    `json:"per"`
		Days        int                      `json:"days"`
		Metrics     map[string]metric.Value  `json:"metrics"`
		Unavailable map[string]metric.Reason `json:"unavailable"`
		Doubts      map[string][]string      `json:"doubts"`
		Settings    string                   `json:"settings"`
	}{w.Name, w.Runtime, w.Queue, w.Per, w.Days, values, reasons, doubts, strings.Join(w.Settings, "\n")})
}

// WriteJSON writes one object, and holds the encoding of only one workload at a time.
func (a *Advice) WriteJSON(w io.Writer) error {
	out := bufio.NewWriter(w)
	err := respond.List(out, a, "workloads", slices.Values(a.Workloads), (*Workload).MarshalJSON)
	return cmp.Or(err, out.WriteByte('\n'), out.Flush())
}

// WriteCSV writes a row for each workload.
func (a *Advice) WriteCSV(w io.Writer) error {
	out, titles := csv.NewWriter(w), []string{"name", "runtime", "per", "days"}
	for _, f := range figures() {
		titles = append(titles, f.key)
	}
	_ = out.Write(append(titles, "cpu_doubts", "memory_doubts", "settings")) // Error repeats any failure
	for _, workload := range a.Workloads {
		row := []string{view.CSVText(workload.Name), view.CSVText(string(workload.Runtime)), string(workload.Per), strconv.Itoa(workload.Days)}
		for _, f := range figures() {
			row = append(row, view.CSVValue(f.of(workload)))
		}
		for _, s := range workload.Sizing {
			row = append(row, strings.Join(s.Doubts.Keys(), " "))
		}
		_ = out.Write(append(row, view.CSVText(strings.Join(workload.Settings, "\n"))))
	}
	out.Flush()
	return out.Error()
}

func columns(first string, rest ...string) *view.Table {
	all := []view.Column{{Title: first, MinWidth: 12}}
	for _, title := range rest {
		all = append(all, view.Column{Title: title, Right: true})
	}
	return view.New(all...)
}

// cell writes a size exactly, as Kubernetes takes it.
func (s *Sizing) cell(r resource) string {
	text := fmt.Sprint(mebibytes(s.Advised), "Mi")
	if m := millicores(s.Advised); r == cpu && m%1000 == 0 {
		text = fmt.Sprint(m / 1000)
	} else if r == cpu {
		text = fmt.Sprint(m, "m")
	}
	switch {
	case s.Advised == metric.Absent(metric.Stale):
		return "stale"
	case !s.Advised.Available():
		return view.Dash
	case s.Least.Available():
		return text + "!"
	case s.Doubts != 0:
		return text + "?"
	}
	return text
}

func (w *Workload) evidence() string {
	if runs, ok := w.Runs.Float(); ok {
		return plural(int(runs), "run")
	}
	switch hours, known := w.Hours.Float(); {
	case !known || hours >= 24:
		return plural(w.Days, "day")
	case hours >= 1:
		return plural(int(hours), "hour")
	default:
		return fmt.Sprint(math.Ceil(60*hours), " min")
	}
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// maxDetailed is the most workloads whose settings a table shows.
const maxDetailed = 10

// WriteTable writes the advice for people, within width where it can.
func (a *Advice) WriteTable(w io.Writer, width int) error {
	titles := []string{"SEEN", "CPU", "PEAK", "ADVISED", "MEMORY", "PEAK", "ADVISED"}
	hasCosts := slices.ContainsFunc(a.Workloads, func(w *Workload) bool { return w.SavedCost.Available() })
	if hasCosts {
		titles = append(titles, "SAVES")
	}
	t := columns("WORKLOAD", titles...)
	var details []string
	for i, workload := range a.Workloads {
		row := []string{workload.Name, workload.evidence()}
		for r := range resources {
			s := &workload.Sizing[r]
			row = append(row, view.Format(s.Reserved, units[r]), view.Format(s.Peak, units[r]), s.cell(r))
		}
		if hasCosts {
			row = append(row, view.Money(workload.SavedCost))
		}
		if t.Add(row...); i < maxDetailed && workload.Settings != nil {
			details = append(append(details, ""), workload.details()...)
		}
	}
	return writeLines(w, append(t.Lines(width), details...), a.notes(hasCosts))
}

// details returns the settings, below a comment with the evidence.
func (w *Workload) details() []string {
	facts := w.evidence()
	if kills, _ := w.Kills.Float(); kills > 0 {
		facts += ", " + plural(int(kills), "OOM kill")
	}
	if percent, _ := w.ThrottledPercent.Float(); percent >= 1 {
		facts += fmt.Sprintf(", throttled in %.0f%% of its periods", percent)
	}
	if doubts := w.CPU().Doubts | w.Memory().Doubts; doubts != 0 {
		facts += " (" + strings.Join(doubts.Keys(), ", ") + ")"
	}
	return append([]string{"# " + view.Printable(w.Name) + ": " + facts}, w.Settings...)
}

func (a *Advice) notes(hasCosts bool) []string {
	notes := []string{fmt.Sprintf("For the next day or run, at a risk of %.4g%%: that share of them will need more memory, and of samples more CPU. "+
		"CPU and MEMORY are what one container has reserved.", 100*a.Risk)}
	var reserved, advised [resources]metric.Total
	var doubts usage.Doubts
	for _, w := range a.Workloads {
		for r, s := range w.Sizing {
			if doubts |= s.Doubts; s.Saved().Available() {
				reserved[r].Add(s.Reserved)
				advised[r].Add(s.Advised)
			}
		}
	}
	for r, noun := range [resources]string{"CPU", "memory"} {
		if reserved[r].Whole() != metric.Of(0) {
			notes = append(notes, fmt.Sprintf("For one container of each, the advice reserves %s of %s in place of %s.",
				view.Format(advised[r].Whole(), units[r]), noun, view.Format(reserved[r].Whole(), units[r])))
		}
	}
	if hasCosts {
		notes = append(notes, strings.TrimSuffix("SAVES is what the size would have saved in the time that was seen, in "+a.Currency, ", in ")+".")
	} else if a.prices.Set() {
		notes = append(notes, "There are no costs: those need reservations, and the hours for which containers ran, which a CSV does not give.")
	}
	if len(a.Workloads) > maxDetailed && a.Workloads[maxDetailed].Settings != nil {
		notes = append(notes, "Name a workload to see its settings.")
	}
	if doubts != 0 {
		notes = append(notes, "A ? marks a size that is in doubt, and a ! one that is half as much again as what was not enough. The doubts are:")
	}
	for key, text := range doubts.All() {
		notes = append(notes, "  "+key+": "+text)
	}
	return append(notes, a.Gaps()...)
}

// Gaps returns a sentence for each kind of thing that a past lacks.
func (s *Span) Gaps() (notes []string) {
	for _, runtime := range slices.Sorted(maps.Keys(s.Unnamed)) {
		if source, ok := nameSources[runtime]; ok {
			notes = append(notes, fmt.Sprintf("Some %s containers have no workload, and so no advice. Agents learn it from %s; jiffymon check says whether they can.", runtime, source))
		}
	}
	if missing := usage.DescribeMissing(s.Missing); missing != "" {
		notes = append(notes, missing)
	}
	return notes
}

var nameSources = map[metric.Runtime]string{
	metric.YARN: "the ResourceManager (--yarn-rm-url)", metric.Slurm: "scontrol", metric.Kubernetes: "the API server or the kubelet's log links",
	metric.Docker: "--docker-socket", metric.Podman: "--podman-socket",
}

func writeLines(w io.Writer, lines, notes []string) error {
	lines = append(lines, "")
	for _, note := range notes {
		lines = append(lines, view.Wrap(note, view.DefaultWidth)...)
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

// WriteJSON writes one object.
func (b *Backtest) WriteJSON(w io.Writer) error { return json.NewEncoder(w).Encode(b) }

// WriteCSV writes a row for each rule and resource.
func (b *Backtest) WriteCSV(w io.Writer) error {
	rows := [][]string{{"resource", "rule", "per", "periods", "overrun_percent", "unmet_percent", "reserved", "unused_percent"}}
	for _, s := range b.Rules {
		rows = append(rows, []string{s.Resource, s.Rule, string(s.Per), strconv.Itoa(s.Periods), view.CSVValue(s.Overrun), view.CSVValue(s.Unmet), view.CSVValue(s.Size), view.CSVValue(s.Unused)})
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// WriteTable writes the backtest for people.
func (b *Backtest) WriteTable(w io.Writer, width int) error {
	t := columns("RULE", "SIZED", "OVERRUN", "UNMET", "RESERVES", "UNUSED")
	for _, s := range b.Rules {
		resource, unit := "Memory", units[memory]
		if s.Resource == "cpu" {
			resource, unit = "CPU", units[cpu]
		} else if s.Per == PerRun {
			resource = "A run's memory"
		}
		rule := map[string]string{"reserved": "as reserved", "advise": fmt.Sprintf("advised at %.4g%%", 100*b.Risk), "vpa": "by VPA's rule", "krr": "by KRR's rule"}[s.Rule]
		t.Add(resource+" "+rule, plural(s.Periods, string(s.Per)), view.WithPercentSign(s.Overrun), view.WithPercentSign(s.Unmet), view.Format(s.Size, unit), view.WithPercentSign(s.Unused))
	}
	notes := []string{fmt.Sprintf("Each day or run of %s, from %s to %s, was sized from those before it. "+
		"OVERRUN is the share of them with more memory than the size, or of samples with more CPU. UNMET is the use above the size, as a share of all use. "+
		"RESERVES is the sum of the sizes on an average day, or the size of an average run.", plural(b.Workloads, "workload"), b.From.Format(time.DateOnly), b.Until.Add(-time.Second).Format(time.DateOnly))}
	return writeLines(w, t.Lines(width), append(notes, (&Span{Missing: b.Missing}).Gaps()...))
}
