package incidents

import (
	"testing"
	"time"

	"jiffymon/metric"
)

// TestHeldOut has incidents that were first staged after the rules were finished.
func TestHeldOut(t *testing.T) {
	score(t, []incident{
		{name: "bursts beside a steady pair", want: []verdict{{"api", contention, "cron", ""}}, guilty: []string{"cron"}, plot: func(s *stage) {
			s.pin("0", "api", "cron", "metrics")
			s.pin("1", "db")
			s.start("api", "act duty 35")
			s.start("metrics", "act duty 25")
			s.start("db", "act duty 90")
			s.start("cron", "sleep 14; for i in 1 2 3 4 5 6; do timeout 2 act spin 3; sleep 1; done")
			time.Sleep(calm + trouble + 4*time.Second)
		}},
		{name: "two hogs in turn", guilty: []string{"first", "second"}, want: []verdict{{"api", contention, "first", ""}, {"api", contention, "second", ""}}, plot: func(s *stage) {
			s.pin("1", "api", "first", "second")
			s.start("api", "act duty 60")
			time.Sleep(calm)
			s.start("first", "timeout 15 act spin 2")
			time.Sleep(35 * time.Second)
			s.start("second", "timeout 15 act spin 2")
			time.Sleep(trouble)
		}},
		{name: "a quota that is lowered", want: []verdict{{"web/api", throttled, "", "web/"}}, plot: func(s *stage) {
			s.quota("web/", 1.5)
			s.start("web/api", "act duty 70")
			s.start("other", "act duty 80")
			time.Sleep(calm)
			s.quota("web/", 0.3)
			time.Sleep(trouble)
		}},
		{name: "the grower is the one killed", want: []verdict{{"web/etl", killed, "", "web/"}}, plot: func(s *stage) {
			s.memory("web/", 300)
			s.start("web/api", "act hold 90")
			time.Sleep(calm)
			s.start("web/etl", "act grow 30 400")
			time.Sleep(calm)
		}},
		{
			name: "a flooded disk and a fork storm", guilty: []string{"backup"},
			want: []verdict{{"db", metric.KindIOContention, "backup", ""}, {"ci", metric.KindPIDsLimit, "", "ci"}},
			plot: func(s *stage) {
				s.file("table")
				s.pids("ci", 30)
				s.start("db", "act read table 64")
				s.start("log", "act read table 4")
				time.Sleep(calm)
				s.start("ci", "act fork 100")
				s.start("backup", "act write a 32768 & act write b 32768 & act write c 32768; wait")
				time.Sleep(trouble)
			},
		},
	})
}
