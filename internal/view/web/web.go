// Package web is the console of an agent or a hub: one page, and the modules in ui/ that
// it loads. Those are served as they are written, so building the program needs no other
// tool. check.sh checks their types, and that the libraries among them are npm's.
package web

import (
	"embed"
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"strings"

	"jiffymon/internal/usage"
	"jiffymon/internal/view/table"
	"jiffymon/metric"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed ui/*.js ui/*.css ui/*.txt
	files embed.FS
)

// A Server is what serves the page.
type Server string

// The servers.
const (
	Agent Server = "agent"
	Hub   Server = "hub"
)

// policy allows only the server's own files, and forbids turning any string into markup.
const policy = "default-src 'none'; connect-src 'self'; img-src data:; style-src 'self'; script-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var contentTypes = map[string]string{".js": "text/javascript", ".css": "text/css", ".txt": "text/plain"}

// Page returns the handler of "/" and of "/ui/{file}". All its URLs are relative, so it
// works under any prefix that ends in a slash.
func Page(server Server) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("Cache-Control", "no-cache")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("X-Content-Type-Options", "nosniff")
		if name := r.PathValue("file"); name != "" {
			h.Set("Content-Type", contentTypes[path.Ext(name)]+"; charset=utf-8")
			http.ServeFileFS(w, r, files, "ui/"+path.Base(name))
			return
		}
		h.Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(w, strings.NewReplacer("{{facts}}", facts(server), "{{modules}}", modules()).Replace(pageHTML)) // fails only if the client has left
	})
}

// modules lets the browser ask for all scripts at once, and not for each after the one that imports it.
func modules() (links string) {
	names, _ := fs.Glob(files, "ui/*.js") // the pattern is valid
	for _, name := range names {
		links += `<link rel="modulepreload" href="` + name + `">` + "\n"
	}
	return links
}

// facts returns what the page must know of this release, as JSON in which "<" is escaped.
func facts(server Server) string {
	reasons, doubts := map[string]string{}, map[string]string{}
	for _, r := range metric.Reasons() {
		reasons[r.String()] = table.Explain(r)
	}
	maps.Insert(doubts, (^usage.Doubts(0)).All())
	text, _ := json.Marshal(map[string]any{ // strings always encode
		"server": server, "reasons": reasons, "doubts": doubts,
		"container": describe(metric.ContainerCatalogue()), "record": describe(metric.LifetimeCatalogue()),
		"node": describe(metric.NodeCatalogue()), "usage": describe(metric.UsageCatalogue()),
	})
	return string(text)
}

func describe[M any](catalogue metric.Catalogue[M]) (figures []map[string]string) {
	for def := range catalogue.All() {
		figures = append(figures, map[string]string{"key": def.Key, "unit": string(def.Unit), "help": def.Help})
	}
	return figures
}
