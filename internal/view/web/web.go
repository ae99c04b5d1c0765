// Package web is the status page of an agent or a hub.
package web

import (
	"crypto/sha256"
	_ "embed" // for the page's three files
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"

	"jiffymon/metric"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// Page returns the status page of an agent or a hub, to be served at "/". It is
// one document that never changes. Its script reads the server's JSON API by
// relative URLs, so it works under any prefix that ends in a slash.
func Page() http.Handler {
	build := sync.OnceValues(buildPage) // most agents are never asked for it
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		body, policy := build()
		h := w.Header()
		h.Set("Content-Type", "text/html; charset=utf-8")
		h.Set("Content-Security-Policy", policy)
		h.Set("Cache-Control", "no-cache")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("X-Content-Type-Options", "nosniff")
		_, _ = io.WriteString(w, body) // fails only if the client has left
	})
}

// buildPage returns the document, and a policy that allows its one style and
// its one script and forbids turning any string into markup.
func buildPage() (body, policy string) {
	// Browsers hash with LF line ends, and a checkout on Windows may have CRLF.
	style, script := strings.ReplaceAll(pageStyle, "\r\n", "\n"), strings.ReplaceAll(pageScript, "\r\n", "\n")
	catalogue, _ := json.Marshal(map[string]any{ // strings always encode, and "<" is escaped
		"container": describe(metric.ContainerCatalogue()),
		"node":      describe(metric.NodeCatalogue()),
		"usage":     describe(metric.UsageCatalogue()),
	})
	body = strings.NewReplacer("{{style}}", style, "{{script}}", script, "{{catalogue}}", string(catalogue)).Replace(pageHTML)
	return body, "default-src 'none'; connect-src 'self'; img-src data:; style-src " + sourceHash(style) +
		"; script-src " + sourceHash(script) +
		"; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
}

func describe[M any](catalogue metric.Catalogue[M]) map[string]map[string]string {
	figures := map[string]map[string]string{}
	for def := range catalogue.All() {
		figures[def.Key] = map[string]string{"unit": string(def.Unit), "help": def.Help}
	}
	return figures
}

func sourceHash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
