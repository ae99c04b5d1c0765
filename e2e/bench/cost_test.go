package bench

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"jiffymon/e2e/internal/arena"
)

const (
	warmUp = 6 * time.Second // past every contender's first full round
	// scrapeGap keeps a contender from answering twice from one sample, and is
	// out of step with the ticks.
	scrapeGap      = 1100 * time.Millisecond
	scrapeInterval = 15 * time.Second
	settledAge     = 5 * time.Minute
	mib            = 1 << 20
)

// A cost is what one contender used in one scenario. Zero is "not measured".
type cost struct {
	sampling  float64 // milliseconds of CPU a second, with no scrapes
	rate      float64 // samples of each container a second
	scrape    float64 // milliseconds of CPU
	series    int
	rss, kmem float64 // MiB, at the end
	settled   float64 // the same RSS, if the end came after settledAge
}

// costs holds the results by scenario and contender.
type costs map[string]map[string]*cost

func TestCost(t *testing.T) {
	a := arena.Open(t, arena.Private)
	results := costs{}
	// The contenders of a heat run side by side, so that a noisy machine slows
	// all alike.
	type heat []contender
	run := func(name string, s shape, settle bool, heats ...heat) {
		scenario(t, name, func(t *testing.T) {
			n := startNode(t, a, s)
			results[name] = map[string]*cost{}
			for _, h := range heats {
				t.Run("heat", func(t *testing.T) { measure(t, enter(t, n, h...), results[name], settle && !*short) })
			}
			printCosts(name, slices.Concat(heats...), results[name])
		})
	}
	for _, size := range []int{100, 1000} {
		for _, mode := range []string{"waking", "idle"} {
			s := shape{containers: size, processes: 5, mode: mode}
			all := heat{jiffymon("jiffymon"), withFiles(), baseline(), cadvisor(), floor()}
			if size == 1000 && mode == "waking" {
				all = append(all, withState("jiffymon-history"), withState("jiffymon-ledger", "--history=false"))
			}
			run(fmt.Sprintf("cgroups-%d-%s", size, mode), s, mode == "waking", all)
			s.trees = true
			run(fmt.Sprintf("trees-%d-%s", size, mode), s, false, heat{
				jiffymon("jiffymon"), withFiles(), baseline(), processExporter("process-exporter"),
				processExporter("process-exporter-lean", "-gather-smaps=false", "-threads=false"), floor(),
			})
		}
	}
	// One process each, to stay within pid_max, and one contender at a time, to
	// stay within two cores. cAdvisor would need several.
	s := shape{containers: 1000, processes: 1, mode: "waking"}
	run("growth-1000", s, false, heat{jiffymon("jiffymon")}, heat{withFiles()}, heat{floor()})
	s.containers = 10_000
	run("growth-10000", s, false, heat{jiffymon("jiffymon")}, heat{withFiles()}, heat{baseline()}, heat{floor()})
	printTargets(t, results)
}

// measure adds the entrants' costs to results. With settle it goes on scraping
// them until settledAge.
func measure(t *testing.T, entrants []*entrant, results map[string]*cost, settle bool) {
	if len(entrants) == 0 {
		return
	}
	start := time.Now()
	for _, e := range entrants {
		results[e.name] = &cost{}
	}
	time.Sleep(warmUp)
	window := *duration
	if settle {
		window = max(window, time.Minute) // there is time to take in what is done once a minute
	}
	measureSampling(t, entrants, results, window)
	measureScrapes(t, entrants, results)
	for settle && time.Since(start) < settledAge {
		time.Sleep(scrapeInterval)
		for _, e := range entrants {
			e.scrape(t)
		}
	}
	for _, e := range entrants {
		c := results[e.name]
		c.rss = float64(arena.RSS(t, e.PID())) / mib
		c.kmem = float64(e.node.KernelMemory(t, e.cgroup)) / mib
		if settle {
			c.settled = c.rss
		}
	}
}

// measureSampling takes the CPU time of a stretch with no scrapes, and checks
// that the entrants did sample in it.
func measureSampling(t *testing.T, entrants []*entrant, results map[string]*cost, window time.Duration) {
	type mark struct {
		page    page
		scraped time.Time
		cpu     time.Duration
	}
	marks := map[*entrant]*mark{}
	for _, e := range entrants {
		if e.ticks != "" {
			marks[e] = &mark{page: e.scrape(t), scraped: time.Now()}
		}
	}
	time.Sleep(scrapeGap) // for the garbage of those scrapes
	start := time.Now()
	for e, m := range marks {
		m.cpu = e.used(t)
	}
	time.Sleep(window)
	for e, m := range marks {
		results[e.name].sampling = milliseconds(e.used(t)-m.cpu) / time.Since(start).Seconds()
	}
	for e, m := range marks {
		p := e.scrape(t)
		ticks := p.values(e.ticks, "")[""] - m.page.values(e.ticks, "")[""]
		before, after := m.page.values(e.cpu, e.idLabel), p.values(e.cpu, e.idLabel)
		if e.perCgroup {
			ticks /= float64(len(after))
		}
		results[e.name].rate = ticks / time.Since(m.scraped).Seconds()
		if e.node.trees || e.node.mode != "waking" {
			continue // a wake is too short to move a process's clock ticks
		}
		for id := range e.node.roots {
			if after[id] <= before[id] {
				t.Fatalf("%s: the CPU time of %s went from %v to %v, though it ran", e.name, id, before[id], after[id])
			}
		}
	}
}

// measureScrapes takes the mean CPU time during a scrape, less that of the
// sampling that went on meanwhile.
func measureScrapes(t *testing.T, entrants []*entrant, results map[string]*cost) {
	const rounds = 6
	for range rounds {
		next := time.After(scrapeGap)
		for _, e := range entrants {
			if e.name == "floor" {
				continue // it has no figures to serve
			}
			c := results[e.name]
			start, before := time.Now(), e.used(t)
			p, err := e.get()
			spent := milliseconds(e.used(t)-before) - c.sampling*time.Since(start).Seconds()
			must(t, err)
			must(t, e.check(p))
			c.scrape += spent / rounds
			c.series = p.series()
		}
		<-next
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func printCosts(title string, field []contender, results map[string]*cost) {
	out := table{{"Contender", "Sampling, ms/s", "Samples/s", "Scrape, ms", "Series", "RSS, MiB", "Kernel, MiB"}}
	cell := func(value float64, decimals int) string {
		if value == 0 {
			return "-"
		}
		return strconv.FormatFloat(value, 'f', decimals, 64)
	}
	for _, e := range field {
		if c := results[e.name]; c != nil {
			out.add(e.name, cell(c.sampling, 1), cell(c.rate, 2), cell(c.scrape, 1), cell(float64(c.series), 0), cell(c.rss, 1), cell(c.kmem, 1))
		}
	}
	out.print(title)
}
