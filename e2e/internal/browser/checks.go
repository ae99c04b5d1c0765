package browser

import (
	"os"
	"path/filepath"
	"strings"

	"jiffymon/e2e/internal/rig"
)

// This file has what must hold of every view of the console.

// CheckConduct fails the test if the page has run a name, thrown, or asked any other server than those for anything.
func (b *Tab) CheckConduct(addrs ...string) {
	b.t.Helper()
	if got := b.Eval(`[window.pwned, document.images.length]`); got != ",0" || b.complaints != nil {
		b.t.Errorf("names became markup (%s), or the browser complains: %v", got, b.complaints)
	}
requests:
	for _, url := range b.requests {
		for _, addr := range addrs {
			if strings.Contains(url, addr+"/") || strings.HasPrefix(url, "data:") {
				continue requests
			}
		}
		b.t.Errorf("the page asked for %s", url)
	}
}

// CheckView reloads a view, which must come back with a text in the elements of a selector. Then
// it must fit a desktop and a phone, and in both colour schemes have nothing that axe calls serious.
func (b *Tab) CheckView(name, selector, text string) {
	b.t.Helper()
	b.Await(selector, text)
	b.Reload()
	b.Await(selector, text)
	b.Until(`!$("main").textContent.includes("Loading…")`)
	axe, err := os.ReadFile(filepath.Join(rig.Root(b.t), "internal/view/web/node_modules/axe-core/axe.min.js"))
	b.must(err)
	b.Call("Runtime.evaluate", object{"expression": string(axe)}, nil)
	backgrounds := map[string]bool{}
	for _, look := range []struct {
		name, scheme string
		size         Size
	}{{"phone-dark", "dark", Phone}, {"phone", "light", Phone}, {"dark", "dark", Desktop}, {"light", "light", Desktop}} {
		b.Prefer(look.scheme)
		b.Resize(look.size)
		b.Until("document.documentElement.scrollWidth <= innerWidth && $$('.plot').every(p => Math.abs(p.clientWidth - p.firstChild.clientWidth) < 2)")
		backgrounds[b.Eval("getComputedStyle(document.body).backgroundColor")] = true
		const serious = `axe.run({preload: false, resultTypes: ["violations"]}).then(r => r.violations.filter(v => ["serious", "critical"].includes(v.impact))
			.map(v => v.id + ": " + v.nodes[0].html + v.nodes[0].failureSummary).join("\n"))`
		if found := b.Eval(serious); found != "" {
			b.t.Errorf("%s, %s: %s", name, look.name, found)
		}
		if found := b.Eval("$$('main [title]').length"); found != "0" {
			b.t.Errorf("%s: %s tooltips, which touch and keyboard cannot reach", name, found)
		}
		b.Screenshot(name + "-" + look.name)
	}
	if len(backgrounds) != 2 {
		b.t.Errorf("%s: light and dark have the backgrounds %v", name, backgrounds)
	}
}
