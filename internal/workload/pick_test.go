package workload

import (
	"slices"
	"strings"
	"testing"
)

func TestATextPicksWorkloadsByTheirPartsOrTheirPods(t *testing.T) {
	all := []string{"shop/deployment/web/app", "shop/deployment/web/proxy", "shop/statefulset/web/db", "ops/daemonset/logs/main", "ana/etl/map"}
	for text, want := range map[string]string{
		"etl/map/":                  "ana/etl/map",
		"statefulset/web":           "shop/statefulset/web/db",
		"web-0":                     "shop/statefulset/web/db",
		"web-7d9f8b6c5d-x2k4p":      "shop/deployment/web/app shop/deployment/web/proxy",
		"web-7d9f8b6c5d-x2k4p/app":  "shop/deployment/web/app",
		"shop/web-0/db":             "shop/statefulset/web/db",
		"ops/logs-x2k4p":            "ops/daemonset/logs/main",
		"test/web-7d9f8b6c5d-x2k4p": "",
		"web-0/app":                 "",
		"we":                        "",
	} {
		picks := Picker(text)
		if got := strings.Join(slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !picks(name) }), " "); got != want {
			t.Errorf("%q picks %q, want %q", text, got, want)
		}
	}
}
