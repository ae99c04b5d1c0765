package advise

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func dayAt(n int) time.Time { return epoch.AddDate(0, 0, n) }

// fleet has hourly samples of workloads of many sizes. The large ones are the most erratic,
// so one factor for all would fail them far more often than the rest.
func fleet(t *testing.T, workloads, days int, until time.Time) *Usage {
	u, random := NewUsage(time.Time{}, until), rand.New(rand.NewPCG(1, 6))
	for w := range workloads {
		size, spread := math.Pow(200, float64(w)/float64(workloads)), 0.1
		if w >= workloads*9/10 {
			spread = 0.3
		}
		for day := range days {
			mood := math.Exp(spread * random.NormFloat64())
			for hour := range 24 {
				use := size * mood * math.Exp(0.1*random.NormFloat64())
				err := u.Add(&Sample{
					dayAt(day).Add(time.Duration(hour) * time.Hour), fmt.Sprintf("w%03d", w),
					metric.Of(use / 20), metric.Of(use * 100 * mib), metric.Of(size), metric.Of(size * 1000 * mib),
				})
				if err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	return u
}

func TestTheStatedRiskComesTrueAlsoForTheLargest(t *testing.T) {
	const workloads, days = 300, 40
	u := fleet(t, workloads, days, time.Time{})
	for _, risk := range []float64{0.02, 0.05} {
		for r := range resources {
			var all, largest tally
			sizer := newSizer(r, risk, u.sorted())
			for day := u.lastDay - 20; day <= u.lastDay; day++ {
				for i, size := range sizer.sizes(day) {
					if all.add(r, sizer.workloads[i].on(r, day), size.amount); i >= workloads*9/10 {
						largest.add(r, sizer.workloads[i].on(r, day), size.amount)
					}
				}
			}
			if times, ofLargest := all.over/all.of/risk, largest.over/largest.of/risk; times > 1.4 || times < 1/1.4 || ofLargest > 2.5 {
				t.Errorf("resource %d at %v: overruns are %.2f times that, and %.2f for the largest", r, risk, times, ofLargest)
			}
		}
	}
}

func TestAdviceKnowsNothingFromItsDayOn(t *testing.T) {
	short, long := fleet(t, 1, 20, dayAt(20)), fleet(t, 1, 30, dayAt(20))
	a, b := short.Advise(0.2, ""), long.Advise(0.2, "")
	if s := a.Workloads[0].Sizing; fmt.Sprint(a) != fmt.Sprint(b) || !a.From.Equal(dayAt(20)) || s[cpu].Doubts != nil || s[memory].Doubts != nil {
		t.Errorf("got %+v and %+v", a, b)
	}
}

const header = "time,workload,cpu_cores_used,memory_bytes_used,cpu_cores_reserved,memory_bytes_reserved\n"

const clean = header + `2026-01-09T10:00:00Z,api,0.5,104857600,2,1073741824
2026-01-09T11:00:00Z,api,2,209715200,2,1073741824
2026-01-09T11:00:00Z,=blind,,52428800,,
2026-01-01T11:00:00Z,gone,1,1,1,1
`

func adviceOf(content string) (string, error) {
	u := NewUsage(time.Time{}, time.Time{})
	if err := u.ReadCSV(strings.NewReader(content)); err != nil {
		return "", err
	}
	var out bytes.Buffer
	err := u.Advise(0.01, "").WriteCSV(&out)
	return out.String(), err
}

func TestWithLittleDataASizeIsCautiousOrNone(t *testing.T) {
	got, err := adviceOf(clean)
	want := []string{"api,1,3,2,-1,2,314572800,1073741824,759169024,209715200,uncalibrated at_reservation,uncalibrated",
		"'=blind,1,,,,,78643200,,,52428800,,uncalibrated", "gone,1,,1,,1,,1,,1,,"}
	if lines := strings.Split(strings.TrimSpace(got), "\n"); err != nil || !slices.Equal(lines[1:], want) {
		t.Errorf("got %v\n%s", err, got)
	}
	u := NewUsage(time.Time{}, time.Time{})
	if err := u.ReadCSV(strings.NewReader(clean)); err != nil {
		t.Fatal(err)
	}
	if text, _ := json.Marshal(u.Advise(0.01, "gone")); !strings.Contains(string(text), `"advised_cpu_cores":"stale"`) || strings.Contains(string(text), "api") {
		t.Errorf("got %s", text)
	}
}

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	want, _ := adviceOf(clean)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, clean)
	zipper.Close()
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	rows := strings.SplitAfter(clean, "\n")
	for name, content := range map[string]string{
		"gzip": zipped.String(), "UTF-16 with tabs": utf16, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"semicolons": strings.ReplaceAll(clean, ",", ";"), "spaces": strings.ReplaceAll(clean, ",", " , "),
		"titles and empty rows":  "Usage in \"prod\"\n\n" + strings.ReplaceAll(clean, "\n", ",\n,,,\n") + "# end",
		"headings in words":      strings.ToUpper(strings.ReplaceAll(header, "_", " ")) + clean[len(header):],
		"two files, in no order": header + rows[4] + rows[2] + header + rows[3] + rows[1],
		"Unix times":             strings.NewReplacer("2026-01-09T10:00:00Z", "1767952800", "2026-01-09T11:00:00Z", "1767956400000", ",,\n", ",N/A,NaN\n").Replace(clean),
	} {
		if got, err := adviceOf(content); got != want {
			t.Errorf("%s: got %v\n%s", name, err, got)
		}
	}
	for content, want := range map[string]string{
		"":                                 "no header has the column time",
		"time,workload,cpu_cores_used\n":   "no header has the column memory_bytes_used:",
		"PK\x03\x04":                       "save it as CSV",
		zipped.String()[:zipped.Len()-9]:   "cut short",
		"\n" + header + "01/02/2026,a,1,1": `line 3: time is "01/02/2026": want the year first`,
		header + `2026-01-02,a,"0,5",1`:    "want a decimal point",
		header + "2026-01-02,a,0,5,1,2,3":  "it has 7 cells",
		header + "2026-01-02,a,-1,1":       `cpu_cores_used is "-1"`,
		header + "2026-01-02,a,1,512Mi":    "with no unit",
		header + "2026-01-02,caf\xe9,1,1":  "not in UTF-8",
		header + "2026-01-02,a,1":          "it has 3 cells",
	} {
		if _, err := adviceOf(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestInputPastALimitIsRefused(t *testing.T) {
	u := NewUsage(time.Time{}, time.Time{})
	if err := u.ReadCSV(io.MultiReader(strings.NewReader(header+`2026-01-02,"a`), metrictest.Endless("x\n"))); err == nil || !strings.Contains(err.Error(), "longer than 1 MiB") {
		t.Errorf("an open quote: %v", err)
	}
	var err error
	for i := 0; err == nil && i <= maxWorkloads; i++ {
		err = u.Add(&Sample{Time: epoch, Workload: fmt.Sprint(i)})
	}
	if !errors.Is(err, ErrTooMuch) {
		t.Errorf("got %v", err)
	}
}

func TestABacktestScoresEachRuleOnTheSameDays(t *testing.T) {
	u := NewUsage(time.Time{}, time.Time{})
	for day := range 11 {
		if _, err := u.Backtest(0.01, ""); day <= 7 && !errors.Is(err, ErrTooShort) {
			t.Errorf("%d days: %v", day, err)
		}
		peak := 1000 * mib
		if day == 10 {
			peak *= 2
		}
		_ = u.Add(&Sample{Time: dayAt(day), Workload: "a", CPU: metric.Of(1), Memory: metric.Of(peak), ReservedMemory: metric.Of(4000 * mib)})
	}
	b, err := u.Backtest(0.01, "")
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []Score{
		{"reserved", "memory", 4, metric.Of(0), metric.Of(0), metric.Of(4000 * mib), metric.Of(68.75)},
		{"advise", "memory", 4, metric.Of(25), metric.Of(10), metric.Of(1500 * mib), metric.Of(25)},
	} {
		if b.Rules[i] != want {
			t.Errorf("got %+v, want %+v", b.Rules[i], want)
		}
	}
	if krr, unreserved := b.Rules[3], b.Rules[4]; krr.Size != metric.Of(1.15*1000*mib) || krr.Overrun != metric.Of(25) || unreserved.Overrun.Available() {
		t.Errorf("got %+v and %+v", krr, unreserved)
	}
}
