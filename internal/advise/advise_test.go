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
	"jiffymon/internal/usage"
	"jiffymon/metric"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func dayAt(n int) time.Time { return epoch.AddDate(0, 0, n) }

// fleet has hourly samples of workloads of many sizes. The large ones are the most erratic,
// so one factor for all would fail them far more often than the rest.
func fleet(t *testing.T, workloads, days int, until time.Time) *Samples {
	u, random := NewSamples(usage.Query{Until: until}), rand.New(rand.NewPCG(1, 6))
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
	for _, risk := range []float64{0.02, 0.05} {
		all, err := Replay(fleet(t, workloads, days, time.Time{}).Past(), Options{Risk: risk})
		largest, err2 := Replay(fleet(t, workloads, days, time.Time{}).Past(), Options{Risk: risk, Wanted: func(name string) bool { return name >= "w270" }})
		if err != nil || err2 != nil {
			t.Fatal(err, err2)
		}
		for _, i := range []int{1, 5} { // ours, of memory and of CPU
			if times, ofLargest := number(all.Rules[i].Overrun)/100/risk, number(largest.Rules[i].Overrun)/100/risk; !(times < 1.4 && times > 1/1.4 && ofLargest < 2.5) {
				t.Errorf("%s at %v: overruns are %.2f times that, and %.2f for the largest", all.Rules[i].Resource, risk, times, ofLargest)
			}
		}
	}
}

func number(v metric.Value) float64 {
	f, _ := v.Float()
	return f
}

func advised(t *testing.T, past Past, risk float64) *Advice {
	t.Helper()
	a, err := Advise(past, Options{Risk: risk})
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestAdviceKnowsNothingFromItsDayOn(t *testing.T) {
	a, b := advised(t, fleet(t, 1, 20, dayAt(20)).Past(), 0.2), advised(t, fleet(t, 1, 30, dayAt(20)).Past(), 0.2)
	if s := a.Workloads[0].Sizing; s != b.Workloads[0].Sizing || !a.End.Equal(dayAt(20)) || s[cpu].Doubts != 0 || s[memory].Doubts != 0 {
		t.Errorf("got %+v and %+v", a.Workloads[0], b.Workloads[0])
	}
}

func TestAQuietMorningDoesNotStandForTheDay(t *testing.T) {
	u := NewSamples(usage.Query{})
	for hour := range 20*24 + 4 {
		cores := 0.1
		if hour%24 >= 12 {
			cores = 4
		}
		_ = u.Add(&Sample{Time: epoch.Add(time.Duration(hour) * time.Hour), Workload: "a", CPU: metric.Of(cores)})
	}
	if s := advised(t, u.Past(), 0.05).Workloads[0].CPU(); !(number(s.Advised) >= 4 && number(s.Advised) < 4.2) || s.Doubts != 0 {
		t.Errorf("got %+v", s)
	}
}

const header = "time,workload,cpu_cores_used,memory_bytes_used,cpu_cores_reserved,memory_bytes_reserved\n"

const clean = header + `2026-01-09T10:00:00Z,api,0.5,104857600,2,1073741824
2026-01-09T11:00:00Z,api,2,209715200,2,1073741824
2026-01-09T11:00:00Z,=blind,,52428800,,
2026-01-01T11:00:00Z,gone,1,1,1,1
`

func adviceOf(content string) (string, error) {
	u := NewSamples(usage.Query{})
	if err := u.ReadCSV(strings.NewReader(content)); err != nil {
		return "", err
	}
	var out bytes.Buffer
	advice, err := Advise(u.Past(), Options{Risk: 0.01})
	if err == nil {
		err = advice.WriteCSV(&out)
	}
	return out.String(), err
}

func TestWithLittleDataASizeIsCautiousOrNone(t *testing.T) {
	got, err := adviceOf(clean)
	want := []string{"api,,day,1,3,2,-1,2,,314572800,1073741824,759169024,209715200,,,,,,,,,uncalibrated at_reservation,uncalibrated,",
		"'=blind,,day,1,,,,,,78643200,,,52428800,,,,,,,,,,uncalibrated,", "gone,,day,1,,1,,1,,,1,,1,,,,,,,,,,,"}
	if lines := strings.Split(strings.TrimSpace(got), "\n"); err != nil || !slices.Equal(lines[1:], want) {
		t.Errorf("got %v\n%s", err, got)
	}
	u := NewSamples(usage.Query{})
	if err := u.ReadCSV(strings.NewReader(clean)); err != nil {
		t.Fatal(err)
	}
	if text, _ := json.Marshal(advised(t, u.Past(), 0.01).Workloads[2]); !strings.Contains(string(text), `"advised_cpu_cores":"stale"`) || strings.Contains(string(text), "api") {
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
		header + "2026-01-02,a,1,700":      "want bytes",
		strings.Replace(header, "bytes_reserved", "reserved", 1): "want memory_bytes_reserved",
		header + "2026-01-02,a,1":                                "it has 3 cells",
	} {
		if _, err := adviceOf(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestInputPastALimitIsRefused(t *testing.T) {
	u := NewSamples(usage.Query{})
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
	u := NewSamples(usage.Query{})
	for day := range 11 {
		if _, err := Replay(u.Past(), Options{Risk: 0.01}); day > 0 && day <= 7 && !errors.Is(err, ErrTooShort) {
			t.Errorf("%d days: %v", day, err)
		}
		peak := 1000 * mib
		if day == 10 {
			peak *= 2
		}
		_ = u.Add(&Sample{Time: dayAt(day), Workload: "a", CPU: metric.Of(1), Memory: metric.Of(peak), ReservedMemory: metric.Of(4000 * mib)})
	}
	b, err := Replay(u.Past(), Options{Risk: 0.01})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []Score{
		{"reserved", "memory", PerDay, 4, metric.Of(0), metric.Of(0), metric.Of(4000 * mib), metric.Of(68.75)},
		{"advise", "memory", PerDay, 4, metric.Of(25), metric.Of(16), metric.Of(1200 * mib), metric.Of(12.5)},
	} {
		if b.Rules[i] != want {
			t.Errorf("got %+v, want %+v", b.Rules[i], want)
		}
	}
	if krr, unreserved := b.Rules[3], b.Rules[4]; krr.Size != metric.Of(1.15*1000*mib) || krr.Overrun != metric.Of(25) || unreserved.Overrun.Available() {
		t.Errorf("got %+v and %+v", krr, unreserved)
	}
}

func TestASizeFollowsAStepUpAtOnce(t *testing.T) {
	u := NewSamples(usage.Query{Until: dayAt(21)})
	for day := range 21 {
		for w := range 200 {
			peak := 1000 * mib
			if w == 0 && day == 20 {
				peak *= 2
			}
			_ = u.Add(&Sample{Time: dayAt(day), Workload: fmt.Sprint(w), Memory: metric.Of(peak)})
		}
	}
	if s := advised(t, u.Past(), 0.01).Workloads[0].Memory(); s.Peak != metric.Of(2000*mib) || !(number(s.Advised) >= 2000*mib) || s.Doubts != 0 {
		t.Errorf("got %+v", s)
	}
}

func TestUseAtASizeIsNoOverrun(t *testing.T) {
	u := NewSamples(usage.Query{})
	for day := range 9 {
		_ = u.Add(&Sample{Time: dayAt(day), Workload: "a", CPU: metric.Of(1), ReservedCPU: metric.Of(1)})
	}
	if b, err := Replay(u.Past(), Options{Risk: 0.01}); err != nil || b.Rules[0].Overrun != metric.Of(0) || b.Rules[0].Unmet != metric.Of(0) {
		t.Errorf("got %+v, %v", b, err)
	}
}
