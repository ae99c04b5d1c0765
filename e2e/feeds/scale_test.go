package feeds

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"jiffymon/e2e/internal/rig"
	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

const (
	heartbeatInterval = 3 * time.Second

	// firstSeq is long enough to keep its length, so it can be changed in place.
	firstSeq = 1_000_000
)

// A load is a cluster, and those who read its hub.
type load struct {
	runtime                          metric.Runtime
	nodes, appsPerNode, apps, queues int
	// readers ask again and again, besides one for the least loaded nodes.
	readers []string
	secure  bool
}

// heartbeatRequest returns the whole HTTP request of a node, with every figure
// present and as many digits as real ones have.
func (l load) heartbeatRequest(b *testing.B, node int) []byte {
	s := metrictest.Busy(l.appsPerNode)
	s.Node.Name, s.Node.BootID = fmt.Sprintf("worker-%d.example", node), "8f3c2d1e-5b6a-4c7d-9e8f-0a1b2c3d4e5f"
	figure := func() metric.Value { return metric.Of(100 * rand.Float64()) }
	s.Node.Metrics.CPUTotalCoresPercent, s.Node.Metrics.MemoryUsedPercent = figure(), figure()
	summary := metric.Summary{Coverage: 1, Mean: figure(), StdDev: figure(), P50: figure(), P95: figure(), P99: figure(), Max: figure()}
	for _, seconds := range []int{60, 300, 900} {
		s.Node.Windows = append(s.Node.Windows, metric.Window{Seconds: seconds, CPU: summary, Memory: summary})
	}
	for i := range s.Containers {
		c, app := &s.Containers[i], (node*l.appsPerNode+i)*7919%l.apps // a prime scatters them
		c.Runtime, c.App, c.Queue = l.runtime, fmt.Sprintf("application_1410901177871_%05d", app), fmt.Sprint("root.team-", app%l.queues)
		c.User, c.Metrics.CPUVCores = "etl", figure()
	}
	h := s.Heartbeat()
	h.AgentID, h.Seq, h.IntervalSeconds = "ABCDEFGHIJKLMNOPQRSTUVWXYZ", firstSeq, heartbeatInterval.Seconds()
	body, err := json.Marshal(h)
	if err != nil {
		b.Fatal(err)
	}
	return fmt.Appendf(nil, "POST /api/v1/heartbeat HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer token\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

// report sends a node's heartbeats over a connection of its own, as an agent
// does, and returns how long after it was due each was accepted. A hub that
// is short of CPU accepts fewer.
func report(dial func() (net.Conn, error), request []byte, first time.Time, rounds int) (delays []time.Duration, err error) {
	time.Sleep(time.Until(first))
	conn, err := dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	replies, seq := bufio.NewReaderSize(conn, 512), request[bytes.Index(request, []byte(`"seq":`))+len(`"seq":`):]
	for round := range rounds {
		due := first.Add(time.Duration(round) * heartbeatInterval)
		time.Sleep(time.Until(due))
		copy(seq, strconv.Itoa(firstSeq+round))
		if _, err := conn.Write(request); err != nil {
			return nil, err
		}
		response, err := http.ReadResponse(replies, nil)
		if err != nil {
			return nil, err
		}
		refusal, _ := io.ReadAll(response.Body)
		response.Body.Close()
		switch response.StatusCode {
		case http.StatusNoContent:
			delays = append(delays, time.Since(due))
		case http.StatusServiceUnavailable:
			if response.Close {
				return delays, nil
			}
		default:
			return nil, fmt.Errorf("%s: %s", response.Status, refusal)
		}
	}
	return delays, nil
}

// BenchmarkHubAtScale gives a real hub a minute of heartbeats from a large
// cluster, while ten times a second someone asks for the least loaded nodes.
// It fails if the hub outgrows the memory that the chart or the unit gives it.
func BenchmarkHubAtScale(b *testing.B) {
	readers := []string{"/api/v1/apps?limit=10000&sort=name", "/api/v1/nodes?limit=10000", "/api/v1/queues?limit=10000", "/metrics", "/watcher"}
	b.Run("yarn", load{metric.YARN, 8000, 10, 10240, 1200, nil, false}.run)
	b.Run("pods", load{metric.Kubernetes, 5000, 52, 260_000, 1200, readers, false}.run)
	b.Run("limits", load{metric.Kubernetes, 8192, 32, 1 << 18, 1 << 14, readers, false}.run)
	b.Run("tls", load{metric.Kubernetes, 8192, 32, 1 << 18, 1 << 14, readers, true}.run)
}

// start runs a hub as the chart does or, with TLS, as the unit does.
func (l load) start(b *testing.B) (cmd *exec.Cmd, hub *rig.Process, dial func() (net.Conn, error), allowedMiB float64) {
	addr := rig.FreeAddr(b)
	cmd = rig.Command(b, "hub", "--listen", addr, "--token-file", rig.WriteFile(b, "token", "token"))
	dial, allowedMiB = func() (net.Conn, error) { return net.Dial("tcp", addr) }, 640
	if l.secure {
		donor := httptest.NewTLSServer(nil)
		donor.Close()
		key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
		if err != nil {
			b.Fatal(err)
		}
		file := rig.WriteFile(b, "hub.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))+
			string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
		cmd.Args, cmd.Env = append(cmd.Args, "--tls-cert-file", file, "--tls-key-file", file), append(cmd.Env, "GOMEMLIMIT=768MiB")
		trust := donor.Client().Transport.(*http.Transport).TLSClientConfig
		dial, allowedMiB = func() (net.Conn, error) { return tls.Dial("tcp", addr, trust) }, 1024
	}
	hub = rig.Start(b, cmd)
	rig.WaitFor(b, "the hub to listen", func() error {
		conn, err := dial()
		if err == nil {
			conn.Close()
		}
		return err
	})
	return cmd, hub, dial, allowedMiB
}

// poll asks for a path until the end, and gives seen each whole answer.
func poll(dial func() (net.Conn, error), path string, pause time.Duration, end time.Time, seen func([]byte)) {
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return dial() }}}
	for ; time.Now().Before(end); time.Sleep(pause) {
		if response, err := client.Get("http://:token@hub" + path); err == nil {
			if body, err := io.ReadAll(response.Body); err == nil && response.StatusCode == http.StatusOK {
				seen(body)
			}
			response.Body.Close()
		}
	}
}

func (l load) run(b *testing.B) {
	const rounds = 20
	requests := make([][]byte, l.nodes)
	for node := range requests {
		requests[node] = l.heartbeatRequest(b, node)
	}
	cmd, hub, dial, allowedMiB := l.start(b)

	delays, start := make([][]time.Duration, l.nodes), time.Now()
	var nodes sync.WaitGroup
	var failures atomic.Int64
	for node, request := range requests {
		nodes.Go(func() {
			var err error
			delays[node], err = report(dial, request, start.Add(heartbeatInterval*time.Duration(node)/time.Duration(l.nodes)), rounds)
			if err != nil && failures.Add(1) == 1 {
				b.Error(err)
			}
		})
	}
	end := start.Add(rounds * heartbeatInterval)
	var answers atomic.Int64
	for _, path := range l.readers {
		nodes.Go(func() { poll(dial, path, heartbeatInterval, end, func([]byte) { answers.Add(1) }) })
	}
	type page struct {
		Time  time.Time
		Total int
	}
	decode := func(body []byte) (p page) {
		if err := json.Unmarshal(body, &p); err != nil {
			b.Error(err)
		}
		return p
	}
	var oldest time.Duration
	var mostApps int
	nodes.Go(func() {
		poll(dial, "/api/v1/apps?limit=1", time.Second, end, func(body []byte) { mostApps = max(mostApps, decode(body).Total) })
	})
	poll(dial, "/api/v1/nodes?limit=10", 100*time.Millisecond, end, func(body []byte) { oldest = max(oldest, time.Since(decode(body).Time)) })
	nodes.Wait()
	elapsed := time.Since(start)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", hub.PID()))
	if err != nil || failures.Load() > 0 {
		b.Fatalf("%d nodes failed: %v", failures.Load(), err)
	}
	hub.Kill()

	all := slices.Concat(delays...)
	slices.Sort(all)
	peak, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	if peak/1024 > allowedMiB || mostApps != l.apps {
		b.Errorf("the hub took %.0f of %.0f MiB, for %d of %d applications", peak/1024, allowedMiB, mostApps, l.apps)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(answers.Load()), "large-answers")
	b.ReportMetric(float64(len(requests[0])), "request-bytes")
	b.ReportMetric(float64(len(all))/elapsed.Seconds(), "heartbeats/s")
	b.ReportMetric((cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Seconds()/elapsed.Seconds(), "cores")
	b.ReportMetric(float64(l.nodes*rounds-len(all)), "lost")
	b.ReportMetric(peak/1024, "peak-MiB")
	b.ReportMetric(all[len(all)*99/100].Seconds(), "p99-delay-s")
	b.ReportMetric(oldest.Seconds(), "oldest-view-s")
}
