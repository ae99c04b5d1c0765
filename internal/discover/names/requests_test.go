package names

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"jiffymon/internal/metrictest"
	"jiffymon/metric"
)

func TestMain(m *testing.M) { metrictest.Main(m) }

// entriesByName decodes a pod, and gives each of its containers an id.
func entriesByName(t interface{ Fatal(...any) }, text string) map[string]*entry {
	var p pod
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		t.Fatal(err)
	}
	for _, spec := range slices.Concat(p.Spec.Containers, p.Spec.InitContainers, p.Spec.EphemeralContainers) {
		if !slices.ContainsFunc(p.Status.ContainerStatuses, func(s containerStatus) bool { return s.Name == spec.Name }) {
			p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, containerStatus{Name: spec.Name})
		}
	}
	for i := range p.Status.ContainerStatuses {
		p.Status.ContainerStatuses[i].ContainerID = fmt.Sprintf("containerd://%064x", i)
	}
	byName := map[string]*entry{}
	for _, e := range p.entries(nil) {
		byName[e.name] = e
	}
	return byName
}

func TestReservations(t *testing.T) {
	const fourCores = `"resources":{"requests":{"cpu":"4"}}`
	for name, c := range map[string]struct {
		spec, status string
		want         string // each container's cores, and after ">" what a resize asks for
	}{
		"no request at either level": {spec: `"containers":[{"name":"a"}]`, want: "a=unlimited"},
		"the containers' own": {
			spec: `"initContainers":[{"name":"i","resources":{"requests":{"cpu":"2"}}}],"containers":[{"name":"a","resources":{"requests":{"cpu":"100m"}}}]`,
			want: "a=0.1 i=2",
		},
		"equal parts": {spec: fourCores + `,"containers":[{"name":"a"},{"name":"b"},{"name":"c"}]`, want: "a=1.333 b=1.333 c=1.334"},
		"the rest goes to those without": {
			spec: fourCores + `,"containers":[{"name":"a","resources":{"requests":{"cpu":"1"}}},{"name":"b"}]`, want: "a=1 b=3",
		},
		"each has its own": {
			spec: fourCores + `,"containers":[{"name":"a","resources":{"requests":{"cpu":"1"}}},{"name":"b","resources":{"requests":{"cpu":"2"}}}]`,
			want: "a=1.5 b=2.5",
		},
		"init containers, a sidecar and a debugger": {
			spec: fourCores + `,"initContainers":[{"name":"i"},{"name":"s","restartPolicy":"Always","resources":{"requests":{"cpu":"500m"}}},{"name":"j"}],
				"containers":[{"name":"a"}],"ephemeralContainers":[{"name":"e"}]`,
			want: "a=3.5 e=unlimited i=4 j=3.5 s=0.5",
		},
		"only the other resource": {spec: `"resources":{"requests":{"memory":"1Gi"}},"containers":[{"name":"a"}]`, want: "a=unlimited"},
		"a limit alone":           {spec: `"resources":{"limits":{"cpu":"2"}},"containers":[{"name":"a"}]`, want: "a=2"},
		"a limit above a container's request": {
			spec: `"resources":{"limits":{"cpu":"2"}},"containers":[{"name":"a","resources":{"requests":{"cpu":"1"}}},{"name":"b"}]`,
			want: "a=1 b=unlimited",
		},
		"a container's pending resize": {
			spec:   `"containers":[{"name":"a","resources":{"requests":{"cpu":"2"}}}]`,
			status: `"containerStatuses":[{"name":"a","resources":{"requests":{"cpu":"500m"}}}],"resources":{"requests":{"cpu":"499m"}}`,
			want:   "a=0.5>2",
		},
		"a container's pending resize within the pod's request": {
			spec:   fourCores + `,"containers":[{"name":"a","resources":{"requests":{"cpu":"2"}}},{"name":"b"}]`,
			status: `"containerStatuses":[{"name":"a","resources":{"requests":{"cpu":"1"}}},{"name":"b","resources":{}}]`,
			want:   "a=1>2 b=3>2",
		},
		"the pod's pending resize": {
			spec: fourCores + `,"containers":[{"name":"a"}]`, status: `"resources":{"requests":{"cpu":"2"}}`, want: "a=2>4",
		},
		"a rounded status and overhead are no resize": {
			spec:   fourCores + `,"overhead":{"cpu":"250m"},"containers":[{"name":"a"}]`,
			status: `"resources":{"requests":{"cpu":"4226m"}},"allocatedResources":{"cpu":"4250m"}`,
			want:   "a=4",
		},
		"a request that only the status has": {
			spec:   fourCores + `,"containers":[{"name":"a"},{"name":"b"}]`,
			status: `"containerStatuses":[{"name":"a","resources":{"requests":{"cpu":"8"}}}]`,
			want:   "a=2 b=2",
		},
		"a total that is no quantity": {spec: `"resources":{"requests":{"cpu":"many"}},"containers":[{"name":"a"}]`, want: "a=malformed"},
	} {
		var got []string
		for name, e := range entriesByName(t, `{"spec":{`+c.spec+`},"status":{`+c.status+`}}`) {
			got = append(got, strings.TrimSuffix(fmt.Sprint(name, "=", e.vcores, ">", e.labels[metric.LabelDesiredCPU]), ">"))
		}
		if slices.Sort(got); strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestOnlyContainerHasThePodsRequests(t *testing.T) {
	e := entriesByName(t, `{"spec":{"resources":{"requests":{"cpu":"4","memory":"8Gi"}},"containers":[{"name":"a","resources":{}}]}}`)["a"]
	if e.vcores != metric.Of(4) || e.memory != metric.Of(8<<30) || e.labels[metric.LabelDesiredCPU]+e.labels[metric.LabelDesiredMemory] != "" {
		t.Errorf("got %+v", e)
	}
}

func TestContainersThatRunTogetherHaveThePodsRequestOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		own, total := map[string]int{}, rapid.IntRange(0, 5000).Draw(t, "spare")
		container := func(name, policy string) string {
			request := ""
			if own[name] = rapid.IntRange(0, 3).Draw(t, name) * 111; own[name] > 0 {
				request = fmt.Sprintf(`"cpu":"%dm"`, own[name])
			}
			total += own[name]
			return fmt.Sprintf(`{"name":%q,"restartPolicy":%q,"resources":{"requests":{%s}}}`, name, policy, request)
		}
		var inits, mains, running []string
		var phases [][]string
		for i, sidecar := range rapid.SliceOfN(rapid.Bool(), 0, 4).Draw(t, "sidecars") {
			if name := fmt.Sprint("init", i); sidecar {
				inits, running = append(inits, container(name, "Always")), append(running, name)
			} else {
				inits, phases = append(inits, container(name, "")), append(phases, append(slices.Clone(running), name))
			}
		}
		for i := range rapid.IntRange(1, 4).Draw(t, "mains") {
			name := fmt.Sprint("main", i)
			mains, running = append(mains, container(name, "")), append(running, name)
		}
		entries := entriesByName(t, fmt.Sprintf(`{"spec":{"resources":{"requests":{"cpu":"%dm"}},"initContainers":[%s],"containers":[%s]}}`,
			total, strings.Join(inits, ","), strings.Join(mains, ",")))
		for _, phase := range append(phases, running) {
			sum := 0
			for _, name := range phase {
				cores, _ := orZero(entries[name].vcores).Float()
				milli := int(math.Round(cores * 1000))
				if sum += milli; milli < own[name] {
					t.Fatalf("%s has %dm, and asked for %dm", name, milli, own[name])
				}
			}
			if sum != total {
				t.Fatalf("%v have %dm of the pod's %dm", phase, sum, total)
			}
		}
	})
}
