package main

import (
	"strings"
	"testing"
)

func TestAdviseAnswersInEachFormatAndNamesMistakes(t *testing.T) {
	input := writeFile(t, "usage.csv", `time,workload,cpu_cores_used,memory_bytes_used,memory_bytes_reserved
2026-01-01T10:00:00Z,api,0.5,104857600,1073741824
2026-01-02T10:00:00Z,api,4,209715200,1073741824
`)
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"", exitDone, "6?  1.0Gi 200Mi  300Mi?"},
		{"api --until 2026-01-02T00:00:00Z --format json", exitDone, `"advised_cpu_cores":0.75,"advised_memory_bytes":157286400`},
		{"--format csv --risk 2.5%", exitDone, "\napi,,day,1,6,"},
		{"--risk 0.01", exitUsage, "a percentage with its sign"},
		{"db", exitFailed, `has no workload "db"`},
		{"--since 2026-02-01", exitFailed, "no workload in that time"},
		{"--backtest", exitFailed, "more than a week"},
		{"--from http://hub", exitUsage, "either that or --input"},
	} {
		got := jiffymon(t, append([]string{"advise", "--input", input}, strings.Fields(c.args)...)...)
		if got.status != c.status || !strings.Contains(got.stdout+got.stderr, c.want) {
			t.Errorf("%s: got %+v, want %s", c.args, got, c.want)
		}
	}
}
