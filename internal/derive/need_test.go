package derive

import (
	"testing"

	"jiffymon/cgroup"
	"jiffymon/metric"
)

// A memorySample is in MiB. Its mark was not read if it is 0.
type memorySample struct{ anon, shared, files, swap, mark, reclaims int }

func TestMemoryNeedLeavesOutPageCacheAndKeepsPeaks(t *testing.T) {
	for name, c := range map[string]struct {
		limit      int
		samples    []memorySample
		need, most int
	}{
		"steady":                 {0, []memorySample{{anon: 30, mark: 30}, {anon: 30, mark: 30}}, 30, 30},
		"a peak":                 {0, []memorySample{{anon: 1, mark: 1}, {anon: 1}, {anon: 1, mark: 300}}, 300, 300},
		"cache grows":            {0, []memorySample{{anon: 30, mark: 30}, {anon: 30, files: 900, mark: 930}}, 30, 930},
		"cache grows slowly":     {0, []memorySample{{anon: 30, mark: 30}, {anon: 30, files: 9, mark: 39}, {anon: 30, files: 18, mark: 48}}, 30, 39},
		"a file comes and goes":  {0, []memorySample{{anon: 30, mark: 30}, {anon: 30, files: 900}, {anon: 30, mark: 930}}, 30, 930},
		"a file goes later":      {0, []memorySample{{anon: 30, files: 900, mark: 930}, {anon: 30, mark: 930}}, 30, 930},
		"a peak on top of cache": {0, []memorySample{{files: 100, mark: 100}, {files: 100, mark: 400}}, 300, 300},
		"cache fills the limit":  {512, []memorySample{{anon: 30, files: 482, mark: 512}}, 30, 512},
		"shared memory and swap": {0, []memorySample{{anon: 30, shared: 200, swap: 50, mark: 230}}, 280, 280},

		"a peak evicts cache":         {256, []memorySample{{files: 256, mark: 256}, {files: 56, reclaims: 1}, {files: 256, mark: 256, reclaims: 1}}, 200, 256},
		"cache evicts cache":          {256, []memorySample{{files: 256, mark: 256}, {files: 256, mark: 256, reclaims: 1}}, 0, 256},
		"a file goes after the limit": {256, []memorySample{{files: 256, mark: 256}, {files: 256, reclaims: 1}, {mark: 256, reclaims: 1}}, 0, 256},
		"a peak under a shared limit": {512, []memorySample{{files: 256, mark: 256}, {files: 56, mark: 256, reclaims: 1}}, 200, 256},
		"neighbours evict cache":      {512, []memorySample{{files: 256, mark: 256}, {files: 56, mark: 256}, {files: 46, mark: 256, reclaims: 1}}, 0, 256},
	} {
		var n memoryNeed
		mark := metric.Value{}
		for _, s := range c.samples {
			m := cgroup.Memory{
				Usage: metric.Of(s.anon + s.shared + s.files), RSS: metric.Of(s.anon), Cache: metric.Of(s.shared + s.files),
				Shared: metric.Of(s.shared), Swap: metric.Of(s.swap), Reclaims: metric.Of(s.reclaims),
			}
			if s.mark > 0 {
				mark = metric.Of(s.mark)
			}
			if m.Peak = mark; c.limit > 0 {
				m.Limit = metric.Of(c.limit)
			}
			n.add(&m, s.mark > 0)
		}
		if need, most := n.summary(); need != metric.Of(c.need) || most != metric.Of(c.most) {
			t.Errorf("%s: got %v and at most %v, want %d and %d", name, need, most, c.need, c.most)
		}
	}
}
