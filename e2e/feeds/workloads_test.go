package feeds

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"jiffymon/e2e/internal/rig"
	"jiffymon/internal/archive"
	"jiffymon/internal/usage"
	"jiffymon/metric"
)

const (
	clusterNodes, clusterWorkloads, workloadsPerNode = 8000, 50_000, 50
	pastDays                                         = 28
)

// entryOf is a container of a workload that ended, with so many samples of CPU.
func entryOf(workload, day, samples int) *usage.Entry {
	size := float64(1+workload%97) * (1 + rand.Float64()/5)
	figure := func(scale float64) metric.Value { return metric.Of(scale * size) }
	rec := metric.Record{Complete: true, End: usage.StartOf(day + 1).Add(-time.Second), Metrics: metric.LifetimeMetrics{
		DurationSeconds: figure(1e5), CPUSeconds: figure(1e3), CPUVCoreSeconds: figure(1e3), CPUPeakPercent: figure(3), OOMKills: metric.Of(0),
		MemoryByteSeconds: figure(1e12), MemoryNeedBytes: figure(3e7), AllocatedVCores: metric.Of(4), AllocatedMemoryBytes: metric.Of(8.0 * (1 << 30)),
	}}
	namespace := fmt.Sprint("team-", workload%1200)
	e := &usage.Entry{Day: day, Summary: usage.Of(&rec), Key: usage.Key{
		Workload: fmt.Sprintf("%s/deployment/service-%d/main", namespace, workload), Runtime: metric.Kubernetes, Queue: namespace,
		Labels: fmt.Sprintf("image=registry.example%%2Fservice-%d%%3A1.2.3&qos=burstable", workload),
	}}
	for range samples {
		e.Samples.Add(size/50*rand.ExpFloat64(), 900, usage.Coarse)
	}
	return e
}

func fillArchive(b *testing.B, dir string) {
	a, err := archive.Open(archive.Options{Dir: dir, Logger: slog.Default()})
	if err != nil {
		b.Fatal(err)
	}
	defer a.Close()
	const atOnce = 2500
	for i := 0; i < pastDays*clusterWorkloads && err == nil; i += atOnce {
		batch := usage.Batch{Position: usage.Position{Seq: uint64(i + 1), Run: "past"}, Time: time.Now()}
		for n := i; n < i+atOnce; n++ {
			batch.Entries = entryOf(n%clusterWorkloads, usage.DayOf(time.Now())-pastDays+n/clusterWorkloads, 60).Append(batch.Entries)
		}
		err = cmp.Or(a.Add(&usage.Upload{Version: usage.Version, Node: "gone", Batches: []usage.Batch{batch}}), a.Commit())
	}
	if err != nil {
		b.Fatal(err)
	}
}

// BenchmarkHubWithWorkloads gives a real hub, which has four weeks of 50,000 workloads, the
// heartbeats of 8,000 nodes. All of them have a batch at the same moment, as they do every
// 15 minutes, and each sends it twice. Then report and advise ask, while the heartbeats go on.
func BenchmarkHubWithWorkloads(b *testing.B) {
	dir := b.TempDir()
	fillArchive(b, dir)
	cmd := rig.Command(b, "hub", "--usage-dir", dir)
	hub, l := rig.Serve(b, cmd), load{runtime: metric.Kubernetes, appsPerNode: 10, apps: 80_000, queues: 1200}
	heartbeats, uploads := make([][]byte, clusterNodes), make([][]byte, clusterNodes)
	for node := range clusterNodes {
		_, heartbeats[node], _ = bytes.Cut(l.heartbeatRequest(b, node), []byte("\r\n\r\n"))
		batch := usage.Batch{Position: usage.Position{Seq: 1, Run: fmt.Sprint(node)}, Time: time.Now()}
		for i := range workloadsPerNode {
			batch.Entries = entryOf((node*workloadsPerNode+i)*7919%clusterWorkloads, usage.DayOf(time.Now()), 20).Append(batch.Entries)
		}
		uploads[node], _ = json.Marshal(usage.Upload{Version: usage.Version, Node: fmt.Sprintf("worker-%d.example", node), Batches: []usage.Batch{batch}})
	}

	var nodes, uploaded sync.WaitGroup
	var lost atomic.Int64
	start, over := time.Now(), make(chan struct{})
	uploaded.Add(2 * clusterNodes)
	for node, heartbeat := range heartbeats {
		client := http.Client{Transport: &http.Transport{}}
		post := func(route string, body []byte) http.Header {
			if response, err := client.Post(hub.URL+"/api/v1/"+route, "application/json", bytes.NewReader(body)); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusNoContent {
				return response.Header
			}
			return nil
		}
		nodes.Go(func() {
			seq := heartbeat[bytes.Index(heartbeat, []byte(`"seq":`))+len(`"seq":`):]
			for round, left := 0, 2; ; round++ {
				select {
				case <-over:
					return
				case <-time.After(time.Until(start.Add(heartbeatInterval * time.Duration(round*clusterNodes+node) / clusterNodes))):
				}
				copy(seq, strconv.Itoa(firstSeq+round))
				if header := post("heartbeat", heartbeat); header == nil {
					lost.Add(1)
				} else if left > 0 && header.Get(usage.PositionHeader) != "" && post("usage", uploads[node]) != nil {
					left--
					uploaded.Done()
				}
			}
		})
	}
	uploaded.Wait()
	b.ReportMetric(time.Since(start).Seconds(), "burst-s")

	var answer struct {
		Total     struct{ Records int }
		Workloads []struct{}
		Missing   []struct{ Name string } `json:"missing_nodes"`
	}
	ask := func(args ...string) error {
		began, cmd := time.Now(), rig.Command(b, append(args, "--from", hub.URL, "--format=json")...)
		out, err := cmd.Output()
		b.ReportMetric(time.Since(began).Seconds(), args[0]+"-s")
		b.ReportMetric(cmd.ProcessState.UserTime().Seconds(), args[0]+"-cpu-s")
		return cmp.Or(err, json.Unmarshal(out, &answer))
	}
	const want = pastDays*clusterWorkloads + clusterNodes*workloadsPerNode
	if err := cmp.Or(ask("advise"), ask("report", "--by=queue")); err != nil || answer.Total.Records != want || len(answer.Workloads) != clusterWorkloads || fmt.Sprint(answer.Missing) != "[{gone}]" {
		b.Errorf("got %d of %d containers, %d workloads and %d missing nodes: %v", answer.Total.Records, want, len(answer.Workloads), len(answer.Missing), err)
	}
	close(over)
	nodes.Wait()
	elapsed := time.Since(start)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", hub.PID()))
	var file syscall.Stat_t
	if err = cmp.Or(err, syscall.Stat(filepath.Join(dir, "usage.db"), &file)); err != nil {
		b.Fatal(err)
	}
	hub.Kill()
	mebibytes := func(key string) float64 {
		kib, _ := strconv.ParseFloat(string(regexp.MustCompile(key + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
		return kib / 1024
	}
	cores := (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds() / elapsed.Seconds()
	// The pages of the archive are cache, which the kernel takes back at the limit.
	if mebibytes("RssAnon") > 640 || cores > 1 || lost.Load() > 0 {
		b.Errorf("the hub took %.0f MiB and %.2f cores, and lost %d heartbeats", mebibytes("RssAnon"), cores, lost.Load())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(cores, "cores")
	b.ReportMetric(mebibytes("RssAnon"), "anon-MiB")
	b.ReportMetric(mebibytes("VmHWM"), "peak-with-cache-MiB")
	b.ReportMetric(float64(file.Blocks)/2048, "disk-MiB")
}
