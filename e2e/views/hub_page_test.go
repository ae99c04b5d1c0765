package views

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"jiffymon/e2e/internal/browser"
	"jiffymon/e2e/internal/rig"
)

func TestInvestigatingACluster(t *testing.T) {
	t.Parallel()
	hub := rig.Serve(t, rig.Command(t, "hub", "--stale-after=5s"))
	reporting := []string{"agent", "--heartbeat-url", hub.URL, "--heartbeat-interval=500ms"}
	plain := rig.Serve(t, rig.Command(t, append(reporting, "--node-name=worker-2", "--discover=none", "--pid=tests="+strconv.Itoa(os.Getpid()))...))
	b := browser.New(t)
	b.Open(hub.URL)
	b.Await(".tile", "Containers1") // though it has no application
	rig.Serve(t, rig.Command(t, append(reporting, newShop(t).flags...)...))
	b.Await(".tile", "Containers8")
	plain.Kill()
	b.CheckView("nodes", "#stale:first-of-type", "worker-2")
	b.Await("#stale tbody", " ago")
	b.Await(".tile", "Containers7")
	b.Follow("#stale tbody a", "worker-2")
	b.Await("main", "stopped sending heartbeats")
	b.Await("#findings", "is not known") // and no all-clear

	// Each view leads to the next, by keyboard.
	for _, step := range []struct{ link, text, view, selector, want string }{
		{"header a", "Queues", "queues", "#queues tbody", "shop"},
		{"#queues tbody a", "shop", "apps", "#apps h2", "Applications in shop"},
		{"#apps tbody a", "checkout", "app", "dl", "worker-7"},
		{"dl a", "worker-7", "node", "#containers tbody", "checkout"},
		{names, "checkout", "container", "#figures", "cpu_throttled_percent"},
		{"dl a", "shop/deployment/checkout/app", "workload", "#advice pre", "requests:"},
		{"header a", "Workloads", "workloads", "#workloads tbody", "shop/statefulset/search/index"},
		{"header a", "Findings", "findings", "#findings li", "Throttled"},
	} {
		b.TabTo(step.link, step.text)
		b.Press("Enter")
		b.CheckView(step.view, step.selector, step.want)
	}

	b.Follow("header a", "Nodes")
	b.Await("#nodes tbody", "%")
	hub.Kill()
	b.Await("#alert", "The hub cannot be reached")
	if stale, live := b.Text("#stale tbody a"), b.Text("#nodes tbody"); stale != "worker-2" || !strings.Contains(live, "worker-7") || strings.Contains(live, "%") {
		t.Errorf("want no old figures and no other stale node, got %q and %q", stale, live)
	}
	b.CheckConduct(hub.Addr)
}

func TestAPageOfAThousandNodesThatWantsAToken(t *testing.T) {
	t.Parallel()
	hub := cluster(t, "--token-file", rig.WriteFile(t, "token", token))
	b := browser.New(t)
	b.Open("http://anyone:" + token + "@" + hub.Addr)
	b.Await("#nodes h2", "50 of 1,000")
	b.Await("#nodes tbody tr:first-child", "worker-000")
	b.CheckView("many-nodes", "#nodes tbody", markup)

	// These rows are not among those that the page has, and the filter's rule is the agent's.
	b.Follow("#nodes th a", "Memory")
	b.Await("#nodes tbody tr:first-child", "worker-999")
	b.Type("#filter", " WORKER -77 ")
	b.Await("#nodes tbody tr:first-child", "worker-779")
	b.Follow("header a", "Apps")
	b.Await("#apps tbody", markup)
	b.CheckConduct(hub.Addr)
}
