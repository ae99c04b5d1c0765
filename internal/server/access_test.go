package server

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAnotherMachineGetsOnlyThePresent(t *testing.T) {
	const recordsRoute = "/api/v1/finished"
	guarded := new(Access).Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for path, want := range map[string]int{
		"/": 200, "/metrics": 200, "/api/v1/snapshot": 200, "/healthz": 200, "/readyz": 200,
		recordsRoute: 403, "/api/v1/a-later-route": 403, "/metrics/.." + recordsRoute: 403, "/api/v1/%66inished": 403, recordsRoute + "?/metrics": 403,
	} {
		w := httptest.NewRecorder()
		guarded.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil)) // its peer is 192.0.2.1
		if w.Code != want || want == 403 && !strings.Contains(w.Body.String(), "--api-token-file") {
			t.Errorf("%s: got %d %s, want %d", path, w.Code, w.Body, want)
		}
	}
}
