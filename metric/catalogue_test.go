package metric_test

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"jiffymon/metric"
)

var update = flag.Bool("update", false, "rewrite docs/metrics.md")

func TestEachFieldHasExactlyOneRow(t *testing.T) {
	checkRows(t, metric.ContainerCatalogue(), 0)
	checkRows(t, metric.NodeCatalogue(), 1) // CPUPressure.Full
	checkRows(t, metric.LifetimeCatalogue(), 0)
	checkRows(t, metric.UsageCatalogue(), 0)
	checkRows(t, metric.LimitCatalogue(), 0)
	checkRows(t, metric.GPUCatalogue(), 0)
}

func checkRows[M any](t *testing.T, catalogue metric.Catalogue[M], unused int) {
	var m M
	rows := 0
	for def := range catalogue.All() {
		if first, _ := catalogue.Lookup(def.Key); def.Get(&m).Available() || first.Help != def.Help {
			t.Errorf("%s shares its field or key with an earlier row", def.Key)
		}
		def.Set(&m, metric.Of(1))
		rows++
	}
	if fields := int(reflect.TypeFor[M]().Size() / reflect.TypeFor[metric.Value]().Size()); rows != fields-unused {
		t.Errorf("%T has %d figures and %d rows", m, fields, rows)
	}
}

func TestMetricsPageIsCurrent(t *testing.T) {
	const page, marker = "../docs/metrics.md", "<!-- The rest is generated: go test ./metric -update -->\n"
	old, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	head, _, _ := strings.Cut(string(old), marker)
	want := head + marker +
		table("Containers", metric.ContainerCatalogue()) +
		table("Shared limits", metric.LimitCatalogue()) +
		table("The node", metric.NodeCatalogue()) +
		table("GPUs", metric.GPUCatalogue()) +
		table("Finished containers", metric.LifetimeCatalogue())
	if *update {
		if err := os.WriteFile(page, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(old) != want {
		t.Error("docs/metrics.md is stale: run go test ./metric -update")
	}
}

func table[M any](title string, catalogue metric.Catalogue[M]) string {
	var b strings.Builder
	fmt.Fprintf(&b, "\n## %s\n\n| Key | Kind | Unit | Meaning |\n|---|---|---|---|\n", title)
	for def := range catalogue.All() {
		fmt.Fprintf(&b, "| `%s` | %s | %s | %s |\n", def.Key, def.Kind, def.Unit, def.Help)
	}
	return b.String()
}
