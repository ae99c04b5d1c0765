package yarn

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"jiffymon/internal/task"
	"jiffymon/metric"
	"jiffymon/monitor"
)

const (
	gpuPlugin = "yarn.io/gpu"
	// gpuSettle lets a launch get as far as its GPUs, which come after its cgroup.
	gpuSettle = 2 * time.Second
)

// A gpuPoller knows how many GPUs the NodeManager has assigned to each container.
// The NodeManager runs nvidia-smi for every such request, so this has its own
// goroutine, and asks only while there is a new container. An assignment never changes.
type gpuPoller struct {
	client *Client
	retry  time.Duration
	wake   chan struct{}
	health health

	mu    sync.Mutex
	known map[string]gpuAssignment // the containers that discovery knows
}

type gpuAssignment struct {
	gpus     metric.Value
	answered bool
}

func newGPUPoller(client *Client, retry time.Duration, log *slog.Logger) *gpuPoller {
	p := &gpuPoller{client: client, retry: retry, wake: make(chan struct{}, 1)}
	p.health.log = log.With("source", "NodeManager's GPUs")
	return p
}

// decorate adds the assignments that are known, and wakes run to ask for the rest.
func (p *gpuPoller) decorate(inventory *monitor.Inventory) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := map[string]gpuAssignment{}
	for i := range inventory.Targets {
		if t := &inventory.Targets[i]; t.Runtime == metric.YARN {
			a, seen := p.known[t.ID]
			if !seen {
				a.gpus = metric.Absent(metric.WarmingUp)
				task.Wake(p.wake)
			}
			known[t.ID], t.AllocatedGPUs = a, a.gpus
		}
	}
	p.known = known
}

func (p *gpuPoller) run(ctx context.Context, changed func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		}
		waiting := p.unanswered()
		if len(waiting) == 0 || !task.Sleep(ctx, gpuSettle) {
			continue
		}
		assigned, err := fetch(ctx, p.client, "resources/yarn.io%2Fgpu", decodeGPUs)
		if ctx.Err() != nil {
			return
		}
		p.health.report(err)
		p.store(waiting, assigned, err)
		changed()
		if err != nil {
			task.Sleep(ctx, p.retry)
			task.Wake(p.wake)
		}
	}
}

func (p *gpuPoller) unanswered() (ids []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, a := range p.known {
		if !a.answered {
			ids = append(ids, id)
		}
	}
	return ids
}

func (p *gpuPoller) store(asked []string, assigned map[string]int, err error) {
	none := gpuAssignment{metric.Absent(metric.Unlimited), true}
	if f, ok := errors.AsType[*failure](err); ok {
		none = gpuAssignment{gpus: metric.Absent(f.reason)}
	} else if err != nil {
		none = gpuAssignment{gpus: metric.Absent(metric.Stale)}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, id := range asked {
		if _, exists := p.known[id]; exists && assigned[id] > 0 {
			p.known[id] = gpuAssignment{metric.Of(assigned[id]), true}
		} else if exists {
			p.known[id] = none
		}
	}
}

// decodeGPUs counts the assigned devices by container. An empty list is left out of
// the reply, a list of one may come without its brackets, and later releases wrap it all.
func decodeGPUs(data []byte) (map[string]int, error) {
	type lists struct{ TotalGpuDevices, AssignedGpuDevices json.RawMessage }
	var reply struct {
		lists
		NMGpuResourceInfo *lists
	}
	if err := json.Unmarshal(data, &reply); err != nil {
		return nil, err
	}
	info := cmp.Or(reply.NMGpuResourceInfo, &reply.lists)
	if info.TotalGpuDevices == nil {
		return nil, errors.New("it lists no GPUs")
	}
	list := info.AssignedGpuDevices
	if bytes.HasPrefix(list, []byte("{")) {
		list = append(append([]byte("["), list...), ']')
	}
	assigned := map[string]int{}
	if !bytes.HasPrefix(list, []byte("[")) {
		return assigned, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(list))
	_, _ = decoder.Token() // the bracket
	for listed := 0; decoder.More() && listed < maxListed; listed++ {
		var device struct{ ContainerID word }
		if err := decoder.Decode(&device); err != nil {
			return nil, err
		}
		assigned[string(device.ContainerID)]++
	}
	return assigned, nil
}
