package yarn

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"jiffymon/e2e/internal/rig"
)

// startStandby returns the URL of a ResourceManager that is never made active.
func startStandby(t *testing.T) string {
	const url = "http://127.0.0.1:8089"
	rm := rig.Start(t, daemon(t, "resourcemanager.ResourceManager", t.TempDir(), map[string]properties{
		"core-site.xml":          {},
		"capacity-scheduler.xml": scheduler,
		"yarn-site.xml": {
			"yarn.resourcemanager.ha.enabled":                    "true",
			"yarn.resourcemanager.ha.automatic-failover.enabled": "false",
			"yarn.resourcemanager.ha.rm-ids":                     "active,standby",
			"yarn.resourcemanager.ha.id":                         "standby",
			"yarn.resourcemanager.hostname.active":               "localhost",
			"yarn.resourcemanager.hostname.standby":              "localhost",
			"yarn.resourcemanager.admin.address.standby":         "localhost:8034",
			"yarn.resourcemanager.webapp.address.standby":        "localhost:8089",
		},
	}))
	await(t, rm, "the standby", func() error { return rig.GetJSON(url+"/ws/v1/cluster/info", new(any)) })
	return url
}

// testQueues gives an agent and a hub the standby first. Each has only its own
// requests to learn from.
func testQueues(t *testing.T, n *node) {
	standby := "--yarn-rm-url=" + startStandby(t)
	both := []string{standby, "--yarn-rm-url=" + resourceManagerURL + "?user.name=ana"}
	j := submit(t, spin)
	var told struct{ App struct{ Queue string } }
	must(t, call("GET", "/apps/"+j.app, nil, &told))
	queue := told.App.Queue
	if !strings.HasSuffix(queue, "default") {
		t.Fatalf("the ResourceManager has the job in the queue %q", queue)
	}

	hub := rig.Serve(t, rig.Command(t, append([]string{"hub"}, both...)...))
	a := startAgent(t, n, "--heartbeat-url", hub.URL, "--yarn-rm-url=none")
	await(t, hub.Process, "the hub to name the application", func() error {
		var reply struct {
			Apps []struct{ ID, Name, Queue, User string }
		}
		err := rig.GetJSON(hub.URL+"/api/v1/apps", &reply)
		if got, want := fmt.Sprint(reply.Apps), fmt.Sprintf("[{%s job %s ana}]", j.app, queue); err == nil && got != want {
			err = fmt.Errorf("got %s, want %s", got, want)
		}
		return err
	})
	must(t, a.Stop())

	a = startAgent(t, n, both...)
	a.expect(t, j, allocated)
	await(t, a.Process, "the agent to know the queue", func() error {
		c, err := a.container(j)
		if err == nil && c.Queue != queue {
			err = fmt.Errorf("got %q, want %q", c.Queue, queue)
		}
		return err
	})
	j.survived(t)
	await(t, a.Process, "a report by queue", func() error {
		out, err := rig.Command(t, "report", "--from", a.URL, "--by=queue", "--format=json").Output()
		must(t, err)
		var report struct{ Groups []struct{ Name string } }
		must(t, json.Unmarshal(out, &report))
		if len(report.Groups) != 1 || report.Groups[0].Name != queue {
			return fmt.Errorf("got %s", out)
		}
		return nil
	})

	for want, flags := range map[string][]string{"names come from the ResourceManager": both, "is a standby": {standby}} {
		out, err := rig.Command(t, append([]string{"check", "--yarn-conf", n.conf}, flags...)...).Output()
		if text := strings.Join(strings.Fields(string(out)), " "); !strings.Contains(text, want) || (err == nil) != (len(flags) == 2) {
			t.Errorf("check %s: want %q, got %v and\n%s", flags, want, err, out)
		}
	}
}
