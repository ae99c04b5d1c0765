package table

import (
	"bytes"
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

func TestCSVTextIsNeverAFormula(t *testing.T) {
	for text, want := range map[string]string{
		"web": "web", "": "", "a=b": "a=b", "=1+1": "'=1+1", "+1": "'+1", "-.slice": "'-.slice", "@SUM(A1)": "'@SUM(A1)",
		"  =1": "'  =1", "＝1": "'＝1", "\t=1": "\ufffd09=1", "\r=1": "\ufffd0d=1",
		"a;b": "a;b", "a;=1+1;": "a;'=1+1;", `-a; "=1"`: `'-a;' "=1"`,
	} {
		if got := CSVText(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestCSVHasOneHeaderAndExactlyTheNumbersOfItsSnapshots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var out bytes.Buffer
		var containers []metric.Container
		w := NewCSVWriter(&out)
		for _, s := range rapid.SliceOfN(metrictest.Snapshot(), 1, 2).Draw(t, "snapshots") {
			if err := w.Write(s); err != nil {
				t.Fatal(err)
			}
			containers = append(containers, s.Containers...)
		}
		rows, err := csv.NewReader(&out).ReadAll()
		if err != nil || len(rows) != 1+len(containers) {
			t.Fatalf("%d rows for %d containers, error %v", len(rows), len(containers), err)
		}
		for i, c := range containers {
			cell := func(title string) string { return rows[1+i][slices.Index(rows[0], title)] }
			if id := cell("id"); strings.ReplaceAll(id, "'", "") != strings.ReplaceAll(c.ID, "'", "") || strings.IndexAny(id, "=+-@") == 0 {
				t.Fatalf("the id %q is written as %q", c.ID, id)
			}
			for d := range metric.ContainerCatalogue().All() {
				v := d.Get(&c.Metrics)
				f, err := strconv.ParseFloat(cell(d.Key), 64)
				if v.Available() && (err != nil || metric.Of(f) != v) || !v.Available() && cell(d.Key) != "" {
					t.Fatalf("%s is %v and is written as %q", d.Key, v, cell(d.Key))
				}
			}
		}
	})
}
