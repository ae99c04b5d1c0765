package kube

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"jiffymon/e2e/internal/rig"
	"jiffymon/metric"
)

// cronJob holds 20 MiB, and 100 more for only as long as it takes to fill them.
const cronJob = `apiVersion: batch/v1
kind: CronJob
metadata: {name: billing}
spec:
  schedule: "* * * * *"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 10
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: localhost/workload:devel
              args: [-delay=5s, -memory=20, -spike=100, -life=10s]
              %s
`

// oversized has too much memory. Its limit of CPU keeps the advice within the guest's one CPU, which starting fills.
const oversized = `resources:
  requests: {cpu: 400m, memory: 600Mi}
  limits: {cpu: 400m, memory: 600Mi}`

// testAdvice closes the loop: a CronJob runs five times, and then with exactly what advise prints.
func testAdvice(t *testing.T) {
	apply := func(resources string) {
		kubectl(t, "apply -f "+rig.WriteFile(t, "cronjob.yaml", fmt.Sprintf(cronJob, strings.ReplaceAll(resources, "\n", "\n              "))))
	}
	var got struct {
		Name, Settings string
		Metrics        map[string]metric.Value
	}
	adviseOnceSucceeded := func(runs int, memory string) {
		waitFor(t, fmt.Sprint(runs, " runs with ", memory), func() error {
			jobs := kubectl(t, "get jobs -o jsonpath={.items[?(@.status.succeeded==1)].spec.template.spec.containers[0].resources.limits.memory}")
			if failed := kubectl(t, "get jobs -o jsonpath={.items[*].status.failed}"); failed != "" {
				t.Fatalf("a run with %s has failed", memory)
			} else if strings.Count(jobs, memory) < runs {
				return fmt.Errorf("these have succeeded: %s", jobs)
			}
			return nil
		})
		var advice struct{ Workloads []json.RawMessage }
		out := kubectl(t, "exec -n jiffymon jiffymon-hub-0 -- jiffymon advise billing --from http://localhost:14713 --from-token-file /etc/jiffymon/hub/token --format json")
		if err := json.Unmarshal([]byte(out), &advice); err != nil || len(advice.Workloads) != 1 || json.Unmarshal(advice.Workloads[0], &got) != nil {
			t.Fatalf("want one row, got %s", out)
		}
		t.Log(out)
	}
	await(t, "delete -f pods.yaml --grace-period=1") // to make room
	apply(oversized)
	defer await(t, "delete cronjob/billing --cascade=foreground")
	adviseOnceSucceeded(5, "600Mi")
	size := got.Metrics["advised_memory_bytes"]
	if got.Name != "default/cronjob/billing/main" || !within(got.Metrics["runs"], metric.Of(5), metric.Of(6)) || !within(size, metric.Of(120*mib), metric.Of(200*mib)) {
		t.Fatalf("got %+v", got)
	}

	apply(got.Settings)
	adviseOnceSucceeded(2, fmt.Sprint(size.Div(metric.Of(mib)), "Mi"))
	if got.Metrics["reserved_memory_bytes"] != size || got.Metrics["oom_kills"] != metric.Of(0) {
		t.Errorf("got %+v", got)
	}
}
