package web

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"jiffymon/metric"
)

func servePage() (body, policy string) {
	w := httptest.NewRecorder()
	Page().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Body.String(), w.Header().Get("Content-Security-Policy")
}

func TestPagePolicyAllowsItsOwnStyleAndScriptAndNothingElse(t *testing.T) {
	body, policy := servePage()
	for directive, element := range map[string]string{"style-src": `<style>(.*?)</style>`, "script-src": `<script type="module">(.*?)</script>`} {
		source := regexp.MustCompile("(?s)" + element).FindStringSubmatch(body)[1]
		if want := directive + " " + sourceHash(source) + ";"; len(source) < 1000 || !strings.Contains(policy, want) {
			t.Errorf("the policy %s lacks %s, for %d bytes", policy, want, len(source))
		}
	}
	if !strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") || strings.Contains(body, "{{") {
		t.Errorf("the policy is lax, or the page is not filled in: %s", policy)
	}
}

func TestPageNamesOnlyFiguresOfTheCatalogues(t *testing.T) {
	keys := regexp.MustCompile(`"((?:cpu|memory|io|containers|allocated|allocation)_\w+)"`).FindAllStringSubmatch(pageScript, -1)
	if len(keys) == 0 {
		t.Fatal("the script names no figure")
	}
	for _, key := range keys {
		_, container := metric.ContainerCatalogue().Lookup(key[1])
		_, node := metric.NodeCatalogue().Lookup(key[1])
		_, usage := metric.UsageCatalogue().Lookup(key[1])
		if !container && !node && !usage {
			t.Errorf("no catalogue has %s", key[1])
		}
	}
}
