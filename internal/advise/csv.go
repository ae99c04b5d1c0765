package advise

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"

	"jiffymon/metric"
)

// The columns of the input. The first four are required.
const (
	timeColumn = iota
	workloadColumn
	firstFigure
	requiredColumns = 4
)

func columnNames() []string {
	return []string{"time", "workload", "cpu_cores_used", "memory_bytes_used", "cpu_cores_reserved", "memory_bytes_reserved"}
}

const (
	// headerWithin is how far into a file its header may be, below titles and comments.
	headerWithin = 64 << 10
	maxRowBytes  = 1 << 20
	maxCores     = 1e6
	maxBytes     = 1 << 50
)

// ReadCSV adds the samples of a file, which may be gzipped. A time without a zone is local.
func (s *Samples) ReadCSV(file io.Reader) error {
	in := bufio.NewReaderSize(file, headerWithin)
	if magic, _ := in.Peek(4); bytes.HasPrefix(magic, []byte("\x1f\x8b")) {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return err
		}
		file = unzipped
	} else if string(magic) == "PK\x03\x04" {
		return errors.New("it is a workbook or a zip archive: save it as CSV")
	} else {
		file = in
	}
	limited := &rowLimit{Reader: transform.NewReader(file, unicode.BOMOverride(transform.Nop))}
	in = bufio.NewReaderSize(limited, headerWithin)
	t, err := findHeader(in)
	if err != nil {
		return err
	}
	rows := newRows(in, t.separator)
	var sample Sample
	var mostMemory float64
	for {
		limited.read = 0
		row, err := rows.Read()
		switch malformed, isMalformed := errors.AsType[*csv.ParseError](err); {
		case isMalformed:
			return fmt.Errorf("line %d: %w", t.line+malformed.StartLine, malformed.Err)
		case errors.Is(err, io.EOF) && mostMemory > 0 && mostMemory < mib:
			return fmt.Errorf("memory_bytes_used is never above %g: want bytes, and not MiB or GiB", mostMemory)
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("it was cut short")
		case err != nil:
			return err
		}
		if t.skips(row) {
			continue
		}
		if err := t.parse(row, &sample); err != nil {
			line, _ := rows.FieldPos(0)
			return fmt.Errorf("line %d: %w", t.line+line, err)
		}
		if used, ok := sample.Memory.Float(); ok {
			mostMemory = max(mostMemory, used)
		}
		if err := s.Add(&sample); err != nil {
			return err
		}
	}
}

// A rowLimit fails if too much is read between two resets of its count.
type rowLimit struct {
	io.Reader
	read int
}

func (l *rowLimit) Read(p []byte) (int, error) {
	if l.read > maxRowBytes {
		return 0, errors.New("a row is longer than 1 MiB: a quote may be left open")
	}
	n, err := l.Reader.Read(p)
	l.read += n
	return n, err
}

func newRows(in io.Reader, separator rune) *csv.Reader {
	rows := csv.NewReader(in)
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord, rows.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return rows
}

// A table is what the header says of the rows below it.
type table struct {
	separator rune
	line      int   // of the header
	cells     int   // in it
	columns   []int // the cell of each, or -1
	name      string
	cleaned   string // that name, as it was last seen
}

func normalise(title string) string {
	return strings.NewReplacer(" ", "_", "-", "_").Replace(strings.ToLower(strings.TrimSpace(strings.TrimPrefix(title, "\ufeff"))))
}

// findHeader reads up to the first line that names the required columns.
func findHeader(in *bufio.Reader) (*table, error) {
	names := columnNames()
	lacking := names[:requiredColumns]
	for line, read := 1, 0; read < headerWithin; line++ {
		text, err := in.ReadString('\n')
		if read += len(text); strings.ContainsRune(text, 0) {
			return nil, errors.New("it is not text, or is UTF-16 without a byte-order mark: save it as CSV in UTF-8")
		} else if strings.Contains(strings.TrimRight(text, "\r\n"), "\r") {
			return nil, errors.New("its lines end in a bare carriage return, as on old Macs: save it as CSV in UTF-8")
		}
		for _, separator := range ",;\t|" {
			titles, _ := newRows(strings.NewReader(text), separator).Read() // a title above the header need not parse
			t := &table{separator: separator, line: line, cells: len(titles)}
			var missing []string
			for i, name := range names {
				is := func(title string) bool { return normalise(title) == name }
				at := slices.IndexFunc(titles, is)
				if t.columns = append(t.columns, at); at < 0 && i < requiredColumns {
					missing = append(missing, name)
				} else if at >= 0 && slices.ContainsFunc(titles[at+1:], is) {
					return nil, fmt.Errorf("line %d: two columns are called %s", line, name)
				}
			}
			if missing == nil {
				return t, t.checkOthers(titles)
			} else if len(missing) < len(lacking) {
				lacking = missing
			}
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		} else if err != nil {
			break
		}
	}
	return nil, fmt.Errorf("no header has the column %s: want %s, and optionally %s",
		strings.Join(lacking, ", "), strings.Join(names[:requiredColumns], ", "), strings.Join(names[requiredColumns:], " and "))
}

// checkOthers refuses a title that seems to be meant for an optional column which is missing.
func (t *table) checkOthers(titles []string) error {
	for i, name := range columnNames()[requiredColumns:] {
		for _, title := range titles {
			if title = normalise(title); t.columns[requiredColumns+i] < 0 && title[:min(3, len(title))] == name[:3] && strings.Contains(title, "reserved") {
				return fmt.Errorf("line %d: a column is called %.40q: want %s", t.line, title, name)
			}
		}
	}
	return nil
}

// skips reports whether a row is empty, a comment, or the header of another file that was appended.
func (t *table) skips(row []string) bool {
	if at := t.columns[timeColumn]; at < len(row) && row[at] != "" && row[at][0] >= '0' && row[at][0] <= '9' {
		return false
	} else if at < len(row) && normalise(row[at]) == "time" {
		return true
	}
	return strings.HasPrefix(row[0], "#") || !slices.ContainsFunc(row, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

func (t *table) parse(row []string, s *Sample) (err error) {
	if len(row) > t.cells && slices.ContainsFunc(row[t.cells:], func(cell string) bool { return strings.TrimSpace(cell) != "" }) {
		return fmt.Errorf("it has %d cells, and the header %d: a name or a number with %q in it needs quotes", len(row), t.cells, t.separator)
	}
	if last := slices.Max(t.columns[:requiredColumns]); len(row) <= last {
		return fmt.Errorf("it has %d cells, and the header %d", len(row), t.cells)
	}
	cell := func(column int) string {
		if at := t.columns[column]; at >= 0 && at < len(row) {
			return strings.TrimSpace(row[at])
		}
		return ""
	}
	if s.Time, err = parseTime(cell(timeColumn)); err != nil {
		return err
	}
	switch name := cell(workloadColumn); {
	case name == "":
		return errors.New("workload is empty")
	case !utf8.ValidString(name):
		return fmt.Errorf("workload %.40q is not in UTF-8: save the file as CSV in UTF-8", name)
	case name != t.name:
		t.name, t.cleaned = name, metric.Clean(norm.NFC.String(name))
	}
	s.Workload = t.cleaned
	for i, figure := range [...]*metric.Value{&s.CPU, &s.Memory, &s.ReservedCPU, &s.ReservedMemory} {
		if *figure, err = parseFigure(cell(firstFigure+i), [...]float64{maxCores, maxBytes}[i%2]); err != nil {
			return fmt.Errorf("%s is %.40q: %w", columnNames()[firstFigure+i], cell(firstFigure+i), err)
		}
	}
	return nil
}

func parseTime(text string) (time.Time, error) {
	for _, layout := range [...]string{
		time.RFC3339, "2006-01-02 15:04:05Z07:00", time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04", "2006-01-02T15:04:05Z0700", time.DateOnly,
	} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, nil
		}
	}
	// The ranges are those of the years 2001 to 2286, so the units cannot be confused.
	switch n, _ := strconv.ParseFloat(text, 64); {
	case n >= 1e9 && n < 1e10:
		return time.UnixMilli(int64(n * 1000)), nil
	case n >= 1e12 && n < 1e13:
		return time.UnixMilli(int64(n)), nil
	}
	return time.Time{}, fmt.Errorf("time is %.40q: want the year first, as in 2026-01-31T18:00:00Z or 2026-01-31 18:00, or Unix seconds", text)
}

// parseFigure takes an empty cell, and the usual words for one, for a figure that is unknown.
func parseFigure(text string, most float64) (metric.Value, error) {
	f, err := strconv.ParseFloat(text, 64)
	switch {
	case err == nil && f >= 0 && f <= most:
		return metric.Of(f), nil
	case slices.Contains([]string{"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}, strings.ToLower(text)):
		return metric.Value{}, nil
	case strings.ContainsAny(text, ", '\u00a0\u202f"):
		return metric.Value{}, errors.New("want a decimal point, and no separators of thousands")
	}
	return metric.Value{}, fmt.Errorf("want a plain number from 0 to %g, with no unit", most)
}
