package views

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"jiffymon/e2e/internal/browser"
	"jiffymon/e2e/internal/rig"
)

const names = "#containers td:first-child a"

// rowOf is an expression for the row of a container.
func rowOf(name string) string {
	return fmt.Sprintf(`$$("tbody tr").find(r => r.textContent.includes(%q))`, name)
}

func TestInvestigatingANode(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	agent := rig.Serve(t, rig.Command(t, append([]string{"agent", "--state-dir", t.TempDir()}, s.flags...)...))
	b := browser.New(t)
	b.Open(agent.URL)

	b.Await(rowText, "inside ci-runner-0/docker")
	b.Until(rowOf("report-") + `.querySelector("path").getAttribute("d").split("L").length > 2`)
	s.report.Resume()
	b.Until(rowOf("report-") + `.querySelector("path").getBBox().height > 15 /* of 24 px */`)
	s.search.Resume()
	b.Await("#findings", "Killed for memory")
	b.Await("#findings .ongoing", "Throttled")
	b.CheckView("node", ".legend", "shop/deployment/checkout/app")
	b.Await(".legend", "Findings")
	if got := b.Text("#containers h2"); got != "Running now 6" || strings.Contains(b.Text(".tile"), "6 containers") {
		t.Errorf("want one count of the containers, got %q and %q", got, b.Text(".tile"))
	}

	b.Drag(".u-over", 0.1, 0.9)
	b.Until(`location.hash.includes("until=")`)
	zoomed := b.Eval("location.hash")
	b.Reload()
	if b.Await(".range", "Zoom out"); b.Eval("location.hash") != zoomed {
		t.Errorf("a reload went from %s to %s", zoomed, b.Eval("location.hash"))
	}
	b.Open(agent.URL + "/#since=2026-01-01T00:00:00Z&until=2026-01-01T01:00:00Z")
	b.Await("#findings", "Nothing is known of this time")
	b.Follow(".range a", "15m")

	// From here on only the keyboard is used.
	b.TabTo(names, "checkout")
	b.Press("Enter")
	b.CheckView("container", ".legend", "Limit0.10")
	b.Await("#advice", "throttled")
	b.Await("#findings", "Throttled")
	b.Await("#figures .why", "No figure: ")
	b.Until(`$$("#figures li").length === JSON.parse($("#facts").textContent).container.length`)

	b.TabTo("header a", "Ended")
	b.Press("Enter")
	b.CheckView("ended", "#ended tbody", "OOM-killed")
	b.TabTo("#ended tbody a", "search-0/index")
	b.Press("Enter")
	b.CheckView("record", ".tile", "OOM kills")
	b.Await(".subject", "ended")
	b.Follow(".range a", "Earlier") // a time before its end is still of that run
	b.Follow(".range a", "Earlier")
	b.Reload()
	b.Await(".tile", "Peak memory64")

	b.TabTo("header a", "Workloads")
	b.Press("Enter")
	b.CheckView("workloads", "#workloads", "OOM-killed")
	b.TabTo("#workloads tbody a", "search")
	b.Press("Enter")
	b.CheckView("workload", "#advice pre", "limits:")
	// That is 1.5 times its peak, and the kernel lets a dying process pass its 64 MiB by a few pages.
	b.Until(`/limits:\s+memory: 9[67]Mi/.test($("#advice pre").textContent)`)
	b.CheckConduct(agent.Addr)
}

const rowText = "#containers tbody tr"

func TestAPageOfAThousandContainers(t *testing.T) {
	t.Parallel()
	agent := rig.Serve(t, rig.Command(t, append([]string{"agent"}, crowd(t)...)...))
	b := browser.New(t)
	b.Open(agent.URL)
	b.Await("#containers h2", "50 of 1,000")
	b.Await("#charts", "These charts begin when you opened this page")
	b.Follow("#containers .more", "")
	b.Await("#containers h2", "100 of 1,000")

	// On a phone, a name and its figures are on screen together, and so are the headings further down.
	b.Resize(browser.Phone)
	b.Eval(`$("tbody tr:nth-child(40)").scrollIntoView({block: "center"})`)
	b.Until(`[$("header"), $("th"), ...$$("tbody tr:nth-child(40) td")].map(e => e.getBoundingClientRect()).filter(r => r.width)
		.filter(r => r.left >= 0 && r.right <= innerWidth && r.top >= 0 && r.bottom <= innerHeight).length === 5`)
	b.Resize(browser.Desktop)

	// 110 pods are called search, and the ids of many others have "ea" or "db" in them.
	for want, filter := range map[string]string{"100 of 110": " SEARCH  proxy ", "1": hash(7)[:12], "0": "zzz"} {
		b.Open(agent.URL + "/#rows=100&q=" + url.QueryEscape(filter))
		b.Until(fmt.Sprintf(`$("#containers h2 small").textContent === %q`, want))
	}
	b.Type("#filter", "db")
	b.Until(`location.hash === "#q=db" && $$("tbody tr").length > 0 && $$("tbody td:first-child").every(c => c.textContent.includes("db"))`)

	b.Type("#filter", "/odd/")
	b.Await("tbody", markup)
	b.Await("tbody", "\ufffd1b[2J")
	for _, order := range []string{"descending", "ascending"} { // what is unavailable comes last in both
		b.Follow("th a", "Memory")
		b.Await("th[aria-sort="+order+"]", "Memory")
		b.Await("tbody tr:last-child", "unreadable")
	}
	b.CheckView("hostile", "tbody", markup)
	b.Until(`$$("td a").every(a => a.scrollWidth <= a.parentNode.clientWidth && getComputedStyle(a).textOverflow !== "ellipsis")`)

	// A refresh leaves a selection alone.
	selected := b.Eval(`(getSelection().selectAllChildren($("tbody tr")), getSelection())`)
	b.Await("#status", "while text is selected")
	if got := b.Eval("getSelection()"); got != selected || got == "" {
		t.Errorf("the selection went from %q to %q", selected, got)
	}

	agent.Kill()
	b.Await("#alert:not([hidden])", "cannot be reached")
	if shown := b.Text(".tile b, td.number"); strings.ContainsAny(shown, "0123456789") {
		t.Errorf("old figures are shown: %s", shown)
	}
	b.Resize(browser.Phone)
	b.Eval("scrollTo(0, 1e6)")
	b.Until(`scrollY > 0 && $("#alert").getBoundingClientRect().top >= 0`)
	b.Screenshot("unreachable")
	b.CheckConduct(agent.Addr)
}

func TestAPageBehindAProxyThatFails(t *testing.T) {
	t.Parallel()
	agent := rig.Serve(t, rig.Command(t, "agent", "--discover=none", fmt.Sprint("--pid=init=", 1)))
	var status atomic.Int32
	forward := http.StripPrefix("/nodes/7", httputil.NewSingleHostReverseProxy(must(url.Parse(agent.URL))))
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code := int(status.Load()); code != 0 {
			w.WriteHeader(code)
			_, _ = io.WriteString(w, "<html><h1>Please sign in</h1></html>")
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	defer proxy.Close()
	b := browser.New(t)
	b.Open(proxy.URL + "/nodes/7/")
	const strokes = `$("tbody path").getAttribute("d").split("M").length - 1`
	b.Until(strokes + " === 1")
	for _, c := range []struct {
		status int32
		want   string
	}{{http.StatusBadGateway, "A proxy cannot reach the agent"}, {http.StatusOK, "such as a proxy or a sign-in page"}} {
		status.Store(c.status)
		b.Await("#alert", c.want)
	}
	status.Store(0)
	b.Until(strokes + " === 2 /* no line crosses the outage */")
	status.Store(http.StatusUnauthorized)
	if b.Await("#alert", "needs the agent's token"); strings.Contains(b.Text("#page"), "<") {
		t.Errorf("markup is shown: %s", b.Text("#page"))
	}
	b.CheckConduct(proxy.Listener.Addr().String())
}
