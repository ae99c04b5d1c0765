// Package metrictest makes snapshots and bad peers for the tests of outputs.
package metrictest

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"jiffymon/metric"
)

// Main is a TestMain that seeds the property tests. With -rapid.seed=0 they
// use a random seed.
func Main(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// HostileNames returns text that breaks careless outputs, as it is before
// [metric.Clean].
func HostileNames() []string {
	return []string{
		`quote" back\slash`, "a) R 1\n(", "\xe8\xa1", "\xe8\xa2", "\x1b[2J\x1b]0;title\a", "nul\x00", "\u202eright-to-left",
		`"} 1` + "\n# TYPE up gauge", "<script>alert(1)</script>", "=cmd|' /C calc'!A0", "+1", "-1", "@SUM(A1)", " =1", "a,b;c",
		"日本語のコンテナの名前はとても長いことがあります", "👩‍👩‍👧 e\u0301", strings.Repeat("long", 1000),
	}
}

// Snapshot generates snapshots with hostile names, in which each figure is at
// random a number or unavailable for any reason.
func Snapshot() *rapid.Generator[*metric.Snapshot] {
	text := rapid.Map(rapid.OneOf(rapid.SampledFrom(HostileNames()), rapid.StringN(1, 12, -1)), metric.Clean)
	return rapid.Custom(func(t *rapid.T) *metric.Snapshot {
		s := &metric.Snapshot{Version: metric.Version, Seq: 1, Time: time.Now(), IntervalSeconds: 3600}
		s.Node = metric.Node{Name: text.Draw(t, "node"), Metrics: figures(t, metric.NodeCatalogue())}
		ids := rapid.SliceOfNDistinct(text, 0, 4, rapid.ID).Draw(t, "ids")
		slices.Sort(ids)
		for _, id := range ids {
			s.Containers = append(s.Containers, metric.Container{
				Identity: metric.Identity{
					ID: id, Name: text.Draw(t, "name"), App: text.Draw(t, "app"), Queue: text.Draw(t, "queue"),
					Runtime: rapid.SampledFrom([]metric.Runtime{metric.YARN, metric.Kubernetes, metric.Docker}).Draw(t, "runtime"),
					Cgroup:  "/" + id,
					Labels:  rapid.MapOfN(text, text, 0, 3).Draw(t, "labels"),
				},
				Source:  metric.Source{CPU: metric.FromCgroup, Memory: metric.FromCgroup},
				Metrics: figures(t, metric.ContainerCatalogue()),
			})
		}
		return s
	})
}

func figures[M any](t *rapid.T, catalogue metric.Catalogue[M]) M {
	value := rapid.OneOf(
		rapid.Map(rapid.SampledFrom(metric.Reasons()), metric.Absent),
		rapid.Map(rapid.Float64Range(0, 1e12), metric.Of[float64]))
	var m M
	for d := range catalogue.All() {
		d.Set(&m, value.Draw(t, d.Key))
	}
	return m
}

// Busy returns a snapshot, current for hours, of a Kubernetes node with n
// containers. They have every figure but those of YARN and of the network,
// with as many digits as real ones.
func Busy(n int) *metric.Snapshot {
	random := rand.New(rand.NewPCG(1, 2))
	s := &metric.Snapshot{Version: metric.Version, Seq: 1, Time: time.Now(), IntervalSeconds: 3600}
	s.Node = metric.Node{Name: "worker-7", Kernel: "6.1.0", Metrics: plausible(random, metric.NodeCatalogue())}
	for i := range n {
		id := fmt.Sprintf("%x", sha256.Sum256([]byte(strconv.Itoa(i))))
		s.Containers = append(s.Containers, metric.Container{
			Identity: metric.Identity{
				ID: id, Runtime: metric.Kubernetes, Name: "web", App: "shop-" + id[:10], Queue: "default",
				Cgroup: "/kubepods/burstable/pod" + id[:32] + "/" + id,
				Labels: map[string]string{metric.LabelImage: "shop:1.2", metric.LabelPodUID: id[:32], metric.LabelQoS: "burstable"},
			},
			Source:  metric.Source{CPU: metric.FromCgroup, Memory: metric.FromCgroup},
			Metrics: plausible(random, metric.ContainerCatalogue(), "yarn_", "network_"),
		})
	}
	slices.SortFunc(s.Containers, func(a, b metric.Container) int { return strings.Compare(a.ID, b.ID) })
	return s
}

func plausible[M any](random *rand.Rand, catalogue metric.Catalogue[M], lacking ...string) M {
	var m M
	for d := range catalogue.All() {
		switch {
		case slices.ContainsFunc(lacking, func(prefix string) bool { return strings.HasPrefix(d.Key, prefix) }):
		case d.Unit == metric.Bytes:
			d.Set(&m, metric.Of(4096*(1+random.IntN(1<<18))))
		case d.Unit == metric.Number:
			d.Set(&m, metric.Of(1+random.IntN(1000)))
		case d.Unit == metric.Boolean:
			d.Set(&m, metric.Flag(true))
		default:
			d.Set(&m, metric.Of(100*random.Float64()))
		}
	}
	return m
}
