package incidents

import (
	"testing"
	"time"

	"jiffymon/metric"
)

const (
	throttled  = metric.KindCPUThrottled
	contention = metric.KindCPUContention
	killed     = metric.KindOOMKill
)

// TestTuned has the incidents on which the rules were developed. The sleeps are the plots' lengths.
func TestTuned(t *testing.T) {
	score(t, []incident{
		{name: "quiet: idle", plot: func(s *stage) {
			s.start("api", "act hold 50")
			s.start("db", "act duty 2")
			time.Sleep(calm + trouble)
		}},
		{name: "quiet: busy on separate CPUs", plot: func(s *stage) {
			s.pin("0", "api")
			s.pin("1", "etl")
			s.start("api", "act duty 30")
			time.Sleep(calm)
			s.start("etl", "act spin 3")
			time.Sleep(trouble)
		}},
		{name: "quiet: within every limit", plot: func(s *stage) {
			s.quota("api", 0.5)
			s.memory("api", 256)
			s.pids("api", 20)
			s.start("api", "act duty 20 & act fork 10 & act hold 180")
			s.start("log", "act write log 64")
			time.Sleep(calm + trouble)
		}},
		{name: "own quota", want: []verdict{{"api", throttled, "", "api"}}, plot: func(s *stage) {
			s.quota("api", 0.2)
			s.start("db", "act duty 10")
			s.start("api", "act spin 2")
			time.Sleep(trouble)
		}},
		{name: "own quota, beside a busy neighbour on another CPU", want: []verdict{{"api", throttled, "", "api"}}, plot: func(s *stage) {
			s.pin("0", "api")
			s.pin("1", "etl")
			s.quota("api", 0.3)
			s.start("api", "act duty 10 & sleep 10; act spin 1")
			time.Sleep(10 * time.Second)
			s.start("etl", "act spin 2")
			time.Sleep(trouble)
		}},
		{name: "pod's quota", want: []verdict{{"web/api", throttled, "web/etl", "web/"}}, guilty: []string{"web/etl"}, plot: func(s *stage) {
			s.quota("web/", 0.5)
			s.start("web/api", "act duty 10")
			s.start("other", "act duty 40")
			time.Sleep(calm)
			s.start("web/etl", "act spin 2")
			time.Sleep(trouble)
		}},
		{name: "neighbour on the same CPU", want: []verdict{{"api", contention, "etl", ""}}, guilty: []string{"etl"}, plot: func(s *stage) {
			s.pin("0", "api", "etl")
			s.start("api", "act spin 1")
			time.Sleep(calm)
			s.start("etl", "act spin 1")
			time.Sleep(trouble)
		}},
		{name: "light service under four spinners", want: []verdict{{"api", contention, "etl", ""}}, guilty: []string{"etl"}, plot: func(s *stage) {
			s.pin("0", "api", "etl")
			s.pin("1", "held")
			s.quota("held", 0.3)
			s.start("api", "act duty 15")
			s.start("held", "act spin 2")
			s.start("etl", "sleep 12; act spin 4")
			time.Sleep(calm + trouble)
		}},
		{name: "busier innocent on another CPU", want: []verdict{{"api", contention, "etl", ""}}, guilty: []string{"etl"}, plot: func(s *stage) {
			s.pin("0", "api", "etl")
			s.pin("1", "build")
			s.start("api", "act duty 70")
			time.Sleep(calm)
			s.start("build", "act spin 2")
			s.start("etl", "act spin 2")
			time.Sleep(trouble)
		}},
		{name: "pinned by taskset", want: []verdict{{"api", contention, "etl", ""}}, guilty: []string{"etl"}, plot: func(s *stage) {
			s.start("api", "taskset -c 1 act duty 60; :")
			time.Sleep(calm)
			s.start("build", "taskset -c 0 act spin 1; :")
			s.start("etl", "taskset -c 1 act spin 1; :")
			time.Sleep(trouble)
		}},
		{name: "steady neighbour and a riser", want: []verdict{{"api", contention, "etl", ""}}, guilty: []string{"etl"}, plot: func(s *stage) {
			s.start("api", "act duty 60")
			s.start("db", "act duty 50")
			s.start("etl", "act duty 3 & sleep 12; act spin 6")
			time.Sleep(calm + trouble)
		}},
		{name: "hog was there first", want: []verdict{{"api", contention, "etl", ""}}, guilty: []string{"etl"}, plot: func(s *stage) {
			s.pin("1", "api", "etl")
			s.start("etl", "act spin 2")
			time.Sleep(calm)
			s.start("api", "act duty 20")
			time.Sleep(trouble)
		}},
		{name: "kill at its own limit", want: []verdict{{"job", killed, "", "job"}}, plot: func(s *stage) {
			s.memory("job", 100)
			s.start("cache", "act grow 40 400")
			s.start("job", "act grow 15 300")
			time.Sleep(calm)
		}},
		{name: "kill between two samples", want: []verdict{{"job", killed, "", "job"}}, plot: func(s *stage) {
			s.start("db", "act hold 200")
			time.Sleep(3 * time.Second)
			s.memory("job", 32)
			s.start("job", "exec act hold 100")
			time.Sleep(5 * time.Second)
		}},
		{name: "kill for a neighbour's growth", want: []verdict{{"web/cache", killed, "web/etl", "web/"}}, guilty: []string{"web/etl"}, plot: func(s *stage) {
			s.memory("web/", 300)
			s.start("web/cache", "act hold 200")
			s.start("web/sidecar", "act hold 10")
			time.Sleep(calm)
			s.start("other", "act grow 60 400")
			s.start("web/etl", "act grow 25 130")
			time.Sleep(calm)
		}},
		{name: "own pids limit", want: []verdict{{"api", metric.KindPIDsLimit, "", "api"}}, plot: func(s *stage) {
			s.pids("api", 8)
			s.start("other", "act fork 50")
			s.start("api", "act fork 20")
			time.Sleep(calm)
		}},
		{name: "pod's pids limit", want: []verdict{{"web/api", metric.KindPIDsLimit, "web/etl", "web/"}}, guilty: []string{"web/etl"}, plot: func(s *stage) {
			s.pids("web/", 40)
			s.start("web/api", "exec sh -c 'sleep 16; exec act fork 10'")
			time.Sleep(calm)
			s.start("web/etl", "exec act fork 36")
			time.Sleep(calm)
		}},
		{name: "leak", want: []verdict{{"api", metric.KindMemoryGrowth, "", "api"}}, plot: func(s *stage) {
			s.memory("api", 400)
			s.memory("db", 400)
			s.start("api", "act grow 5 390")
			s.start("db", "act hold 100 & sleep 15; act hold 200")
			time.Sleep(calm + trouble + 5*time.Second)
		}},
		{name: "cache squeezed by a neighbour", want: []verdict{{"web/db", metric.KindMemoryContention, "web/etl", "web/"}}, guilty: []string{"web/etl"}, plot: func(s *stage) {
			s.file("table")
			s.memory("web/", 250)
			s.start("web/db", "act scan table")
			s.start("other", "act hold 500")
			time.Sleep(calm)
			s.start("web/etl", "act hold 190")
			time.Sleep(trouble)
		}},
		{name: "thrashing at its own limit", want: []verdict{{"db", metric.KindMemoryContention, "", "db"}}, plot: func(s *stage) {
			s.file("table")
			s.memory("db", 100)
			s.start("other", "act hold 500")
			s.start("db", "act scan table")
			time.Sleep(trouble)
		}},
		{name: "disk flooded by a neighbour", want: []verdict{{"db", metric.KindIOContention, "backup", ""}}, guilty: []string{"backup"}, plot: func(s *stage) {
			s.file("table")
			s.start("db", "act read table 16")
			s.start("api", "act duty 20")
			time.Sleep(calm)
			s.start("backup", "for i in 1 2 3 4; do act write $i 16384 & done; wait")
			time.Sleep(trouble)
		}},
		{
			name: "two causes: a quota and a neighbour", guilty: []string{"etl"},
			want: []verdict{{"api", contention, "etl", ""}, {"worker", throttled, "", "worker"}},
			plot: func(s *stage) {
				s.pin("0", "api", "etl")
				s.pin("1", "worker")
				s.quota("worker", 0.6)
				s.start("api", "act duty 60")
				time.Sleep(calm)
				s.start("worker", "act spin 3")
				s.start("etl", "act spin 2")
				time.Sleep(trouble)
			},
		},
		{
			name: "two causes for one victim", guilty: []string{"etl"},
			want: []verdict{{"api", contention, "etl", ""}, {"api", killed, "", "api"}},
			plot: func(s *stage) {
				s.pin("0", "api", "etl")
				s.memory("api", 100)
				s.start("api", "act duty 60 & sleep 20; act grow 40 200; wait")
				time.Sleep(calm)
				s.start("etl", "act spin 2")
				time.Sleep(trouble)
			},
		},
	})
}
