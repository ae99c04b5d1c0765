package soak

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"jiffymon/e2e/internal/rig"
	"jiffymon/metric"
)

// resolution is how many seconds a count of CPU time can be off: a few clock
// ticks for each of a few processes or CPUs.
const resolution = 0.1

// A machine bounds what a figure can be.
type machine struct{ cpus, memory float64 }

// check returns an error for each figure of a set that is negative or more than
// the machine can do. CPU rates cover window seconds.
func check[M any](m machine, subject string, catalogue metric.Catalogue[M], figures *M, window metric.Value) error {
	var faults []error
	seconds, timed := window.Float()
	for def := range catalogue.All() {
		value, ok := def.Get(figures).Float()
		isRate := strings.HasSuffix(def.Key, "cpu_per_core_percent") || def.Key == "cpu_mean_percent"
		isMemory := def.Unit == metric.Bytes && strings.Contains(def.Key, "memory") &&
			!strings.Contains(def.Key, "virtual") && !strings.Contains(def.Key, "limit") && !strings.Contains(def.Key, "yarn")
		if ok && (value < 0 || isMemory && value > m.memory || isRate && (!timed || value/100*seconds > m.cpus*seconds+resolution)) {
			faults = append(faults, fmt.Errorf("%s of %s is %v, over %v s", def.Key, subject, value, window))
		}
	}
	return errors.Join(faults...)
}

// An apiReader follows the agent's snapshots and its records. Each of the two
// has one goroutine.
type apiReader struct {
	url     string
	machine machine

	snapshots int
	tick      uint64
	listed    map[string]metric.Value // the highest CPU time, by id

	seq       uint64
	instances map[string]bool
	records   map[string][]metric.Record // by id
}

func newAPIReader(t *testing.T, url string) *apiReader {
	t.Helper()
	var system syscall.Sysinfo_t
	must(t, syscall.Sysinfo(&system))
	return &apiReader{
		url: url, machine: machine{float64(runtime.NumCPU()), float64(system.Totalram) * float64(system.Unit)},
		listed: map[string]metric.Value{}, instances: map[string]bool{}, records: map[string][]metric.Record{},
	}
}

func (a *apiReader) readSnapshot() error {
	var s metric.Snapshot
	if err := rig.GetJSON(a.url+"/api/v1/snapshot", &s); err != nil {
		return err
	}
	if s.Seq < a.tick {
		return fmt.Errorf("snapshot %d came after %d", s.Seq, a.tick)
	}
	a.snapshots, a.tick = a.snapshots+1, s.Seq
	faults := []error{check(a.machine, "the node", metric.NodeCatalogue(), &s.Node.Metrics, s.Node.Metrics.CPUWindowSeconds)}
	for _, c := range s.Containers {
		faults = append(faults, check(a.machine, c.ID, metric.ContainerCatalogue(), &c.Metrics, c.Metrics.CPUWindowSeconds))
		if c.ID != restartingID() {
			faults = append(faults, a.advance(c.ID, c.Metrics.CPUSeconds))
		}
	}
	return errors.Join(faults...)
}

// advance notes a container's CPU time, which must not fall, even across a gap.
func (a *apiReader) advance(id string, cpu metric.Value) error {
	before := a.listed[id]
	if change, ok := cpu.Sub(before).Float(); ok && change < 0 {
		return fmt.Errorf("the CPU time of %s fell from %v to %v", id, before, cpu)
	}
	a.listed[id] = cpu.Or(before)
	return nil
}

func (a *apiReader) readRecords() error {
	var reply struct{ Finished []metric.Record }
	if err := rig.GetJSON(fmt.Sprintf("%s/api/v1/finished?after=%d", a.url, a.seq), &reply); err != nil {
		return err
	}
	var faults []error
	for _, r := range reply.Finished {
		if r.Seq != a.seq+1 {
			faults = append(faults, fmt.Errorf("record %d follows %d", r.Seq, a.seq))
		}
		if a.instances[r.Instance] {
			faults = append(faults, fmt.Errorf("instance %s of %s has a second record", r.Instance, r.ID))
		}
		faults = append(faults, check(a.machine, "the record of "+r.ID, metric.LifetimeCatalogue(), &r.Metrics, r.Metrics.DurationSeconds))
		a.seq, a.instances[r.Instance], a.records[r.ID] = r.Seq, true, append(a.records[r.ID], r)
	}
	return errors.Join(faults...)
}

// checkRecords wants one record of every cgroup, and of every tree that lived
// long enough to be listed.
func (a *apiReader) checkRecords(t *testing.T, c *churn, report func(error)) {
	ended := map[string]bool{}
	for _, id := range c.cgroups {
		ended[id] = true
	}
	for id := range a.listed {
		if c.residents[id] == "" && !strings.HasPrefix(id, "/") { // the cgroups around the trees stay
			ended[id] = true
		}
	}
	rig.WaitFor(t, "the last records", func() error {
		must(t, a.readRecords())
		var missing []string
		for id := range ended {
			if len(a.records[id]) == 0 {
				missing = append(missing, id)
			}
		}
		if len(missing) > 0 {
			return fmt.Errorf("%d of %d containers have none, such as %s", len(missing), len(ended), missing[0])
		}
		return nil
	})
	t.Logf("%d records, %d of them of the container that restarts", a.seq, len(a.records[restartingID()]))
	if len(ended) == len(c.cgroups) {
		t.Error("no process tree of YARN's was ever listed")
	}
	for id := range ended {
		records := a.records[id]
		if len(records) > 1 {
			report(fmt.Errorf("%s ran once and has %d records:%s", id, len(records), describe(records)))
		} else if err := a.advance(id, records[0].Metrics.CPUSeconds); err != nil {
			report(fmt.Errorf("in its record, %w", err))
		}
	}
}

func describe(records []metric.Record) string {
	var out strings.Builder
	for _, r := range records {
		fmt.Fprintf(&out, "\nseq %d, instance %s, from %s to %s, complete %t, CPU %v s from %q", r.Seq, r.Instance,
			r.Start.Format(time.StampMilli), r.End.Format(time.StampMilli), r.Complete, r.Metrics.CPUSeconds, r.Source.CPU)
	}
	return out.String()
}
