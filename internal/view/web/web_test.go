package web

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func get(path string) *httptest.ResponseRecorder {
	mux, w := http.NewServeMux(), httptest.NewRecorder()
	mux.Handle("/{$}", Page(Agent))
	mux.Handle("/ui/{file}", Page(Agent))
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w
}

func TestPagePolicyAllowsOnlyTheServersOwnFiles(t *testing.T) {
	page := get("/")
	policy := page.Header().Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") || strings.Contains(policy, "http") {
		t.Errorf("the policy is lax: %s", policy)
	}
	if body := page.Body.String(); strings.Contains(body, "{{") || !strings.Contains(body, `"server":"agent"`) {
		t.Errorf("the page is not filled in: %.500s", body)
	}
}

func TestEveryFileThatThePageLoadsIsServed(t *testing.T) {
	reference := regexp.MustCompile(`(?m)(?:^import .* from "\./|(?:"stylesheet" href|src)="ui/)([\w.-]+)"`)
	queue, seen := []string{"/"}, map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		w := get(queue[0])
		if w.Code != http.StatusOK || !strings.HasPrefix(w.Header().Get("Content-Type"), "text/") {
			t.Errorf("%s: status %d, type %q", queue[0], w.Code, w.Header().Get("Content-Type"))
		}
		for _, match := range reference.FindAllStringSubmatch(w.Body.String(), -1) {
			if !seen[match[1]] {
				seen[match[1]], queue = true, append(queue, "/ui/"+match[1])
			}
		}
	}
	scripts, _ := fs.Glob(files, "ui/*.js")
	for _, script := range scripts {
		if !seen[strings.TrimPrefix(script, "ui/")] {
			t.Errorf("nothing loads %s", script)
		}
	}
	if code := get("/ui/..%2Fweb.go").Code; code == http.StatusOK {
		t.Error("a file outside ui/ is served")
	}
}
