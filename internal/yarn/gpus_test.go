package yarn

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
	"jiffymon/monitor"
)

func gpuReply(assigned string) string {
	return `{"gpuDeviceInformation":{},"totalGpuDevices":[{"index":0,"minorNumber":0}]` + assigned + `}`
}

func assignedTo(seq int) string {
	return fmt.Sprintf(`{"index":0,"minorNumber":0,"containerId":%q}`, testID(seq))
}

func TestEveryShapeOfAListOfGPUs(t *testing.T) {
	const key = `,"assignedGpuDevices":`
	for list, want := range map[string]int{
		"": 0, key + "null": 0, key + "[]": 0, key + assignedTo(1): 1, key + "[" + assignedTo(1) + "," + assignedTo(2) + "," + assignedTo(1) + "]": 2,
	} {
		for _, reply := range []string{gpuReply(list), `{"nmGpuResourceInfo":` + gpuReply(list) + `}`} {
			if got, err := decodeGPUs([]byte(reply)); err != nil || got[testID(1)] != want {
				t.Errorf("%s: got %v, %v, want %d", reply, got, err, want)
			}
		}
	}
	for _, reply := range []string{"", "{}", gpuReply(key + "[1]")} {
		if got, err := decodeGPUs([]byte(reply)); err == nil {
			t.Errorf("%s: got %v, want an error", reply, got)
		}
	}
}

// A fakeGPUPlugin is a NodeManager that has given container 1 a GPU.
type fakeGPUPlugin struct {
	mu               sync.Mutex
	status, requests int
}

func (f *fakeGPUPlugin) RoundTrip(r *http.Request) (*http.Response, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	status := http.StatusNotFound
	if f.requests++; r.URL.EscapedPath() == "/ws/v1/node/resources/yarn.io%2Fgpu" {
		status = f.status
	}
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(gpuReply(`,"assignedGpuDevices":` + assignedTo(1)))), Request: r}, nil
}

func TestGPUsAreAskedForOnlyWhileAContainerIsNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conf := nodetest.NewTree(t, nodetest.Files{
			"yarn-site.xml": "<configuration><property><name>" + keyPlugins + "</name><value>yarn.io/fpga,yarn.io/gpu</value></property></configuration>",
		})
		n, err := Load(*complete(Options{ConfDir: conf.Root, URL: "http://nm.invalid"}))
		if err != nil {
			t.Fatal(err)
		}
		nm := new(fakeGPUPlugin)
		n.gpus.client.HTTP.Transport = nm
		go n.gpus.run(t.Context(), func() {})
		after := func(wait time.Duration, status, containers int, want string) {
			t.Helper()
			var inventory monitor.Inventory
			for seq := range containers {
				inventory.Targets = append(inventory.Targets, monitor.Target{Identity: metric.Identity{ID: testID(seq + 1), Runtime: metric.YARN}})
			}
			nm.mu.Lock()
			nm.status = status
			nm.mu.Unlock()
			n.gpus.decorate(&inventory)
			time.Sleep(wait)
			n.gpus.decorate(&inventory)
			nm.mu.Lock()
			defer nm.mu.Unlock()
			words := []string{fmt.Sprint(nm.requests, ":")}
			for _, target := range inventory.Targets {
				words = append(words, target.AllocatedGPUs.String())
			}
			if got := strings.Join(words, " "); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		after(time.Second, http.StatusOK, 2, "0: warming_up warming_up")
		after(time.Hour, http.StatusOK, 2, "1: 1 unlimited")
		after(10*time.Second, http.StatusForbidden, 3, "2: 1 unlimited denied")
		after(time.Hour, http.StatusOK, 3, "3: 1 unlimited unlimited")
	})
}
