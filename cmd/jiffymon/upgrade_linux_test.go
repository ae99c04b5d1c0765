package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"jiffymon/internal/nodetest"
)

// releaseState was written by the agent of release e5fcbd5, and is never
// rewritten. Its ledger has the records of a process tree and two cgroups. Its
// checkpoint has a running tree, a running cgroup, and an empty cgroup that is
// already in the ledger.
const releaseState = "testdata/state-e5fcbd5"

// holds reports whether got has everything in want. Objects may have gained keys.
func holds(got, want any) bool {
	wantObject, isObject := want.(map[string]any)
	if !isObject {
		return reflect.DeepEqual(got, want)
	}
	gotObject, isObject := got.(map[string]any)
	for key, value := range wantObject {
		if other, found := gotObject[key]; !found || !holds(other, value) {
			return false
		}
	}
	return isObject
}

// releaseRecords returns the records that releaseState must give, by id. It
// decodes plain JSON, so that it does not depend on the code under test.
func releaseRecords(t *testing.T) map[any]map[string]any {
	linesAfterHeader := func(name string) []string {
		data, err := os.ReadFile(filepath.Join(releaseState, name))
		if err != nil {
			t.Fatal(err)
		}
		return strings.Split(strings.TrimSpace(string(data)), "\n")[1:]
	}
	records := map[any]map[string]any{}
	for _, line := range linesAfterHeader("finished-0000000000000001.jsonl") {
		var record map[string]any
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			t.Fatal(err)
		}
		delete(record, "crc")
		records[record["id"]] = record
	}
	var checkpoint struct {
		Containers []struct{ Record map[string]any }
	}
	if err := json.Unmarshal([]byte(linesAfterHeader("checkpoint")[0]), &checkpoint); err != nil {
		t.Fatal(err)
	}
	for _, c := range checkpoint.Containers {
		delete(c.Record, "seq")
		delete(c.Record["metrics"].(map[string]any), "cpu_complete") // it is now 0 in an incomplete record
		records[c.Record["id"]] = c.Record
	}
	return records
}

func TestAStateDirectoryOfTheReleaseOpensWhole(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(releaseState)); err != nil {
		t.Fatal(err)
	}
	want := releaseRecords(t)
	if len(want) != 5 || want["running-tree"]["complete"] != false || want["/batch/running"]["complete"] != false {
		t.Fatalf("the fixture holds %v", want)
	}
	cgroups := nodetest.NewTree(t, nodetest.Files{"cgroup.controllers": "cpu memory\n"})
	for _, start := range []string{"first", "second"} {
		// The age limit must not remove the fixture's records as the years pass.
		agent := stateAgent(t, dir, "--ledger-max-age=87600h", "--cgroup-root", cgroups.Root)
		eventually(t, "every record is served", func() bool { return len(finishedAfter(t, agent, 0)) >= len(want) })
		eventually(t, "it has had time to repeat one", func() bool {
			_, body := agent.get(t, "/api/v1/snapshot")
			_, metrics := agent.get(t, "/metrics")
			return snapshots(t, body)[0].Seq > 10 && strings.Contains(metrics, "jiffymon_ledger_pending_records 0\n")
		})
		var page struct{ Finished []map[string]any }
		if _, body := agent.get(t, recordsRoute); json.Unmarshal([]byte(body), &page) != nil || len(page.Finished) != len(want) {
			t.Fatalf("after the %s start: got %s", start, body)
		}
		seen := map[any]bool{}
		for _, got := range page.Finished {
			if id := got["id"]; seen[id] || !holds(got, want[id]) || want[id] == nil {
				t.Errorf("after the %s start:\n got %v\nwant %v, once", start, got, want[id])
			}
			seen[got["id"]] = true
		}
		agent.stop(t)
		if log := agent.stderr.String(); strings.Contains(log, "checkpoint") || strings.Contains(log, "level=ERROR") {
			t.Errorf("after the %s start, the log is\n%s", start, log)
		}
	}
}
