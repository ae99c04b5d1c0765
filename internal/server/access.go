package server

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"

	"jiffymon/internal/credential"
)

// openRoutes need no credential, because they show only current figures. Every
// other route is guarded.
var openRoutes = []string{"/", "/metrics", "/api/v1/snapshot", "/healthz", "/readyz"}

// pageFile matches the files that the page at / is made of.
var pageFile = regexp.MustCompile(`^/ui/\w[\w.-]*$`)

// Access decides who may use the agent's guarded routes. The zero Access admits
// only direct requests to localhost.
type Access struct {
	// Tokens, if set, returns the accepted tokens. A token is then needed on loopback
	// too, which keeps out the node's own jobs and proxies that add no header.
	Tokens func() []string
	// Verified, if set, reports whether the web configuration knows the client.
	Verified             func(*http.Request) bool
	AllowUnauthenticated bool
}

func (a *Access) allows(r *http.Request) bool {
	switch {
	case slices.Contains(openRoutes, r.URL.EscapedPath()), pageFile.MatchString(r.URL.EscapedPath()), a.Verified != nil && a.Verified(r):
		return true
	case a.Tokens != nil:
		return credential.Matches(credential.BearerOrPassword(r), a.Tokens())
	}
	return a.AllowUnauthenticated || credential.Local(r)
}

// Guard refuses the requests that a does not allow, and says how to get access.
func (a *Access) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.allows(r) {
			next.ServeHTTP(w, r)
			return
		}
		status, advice := http.StatusForbidden, "without a credential this route serves only direct requests to localhost: "+
			"start the agent with --api-token-file, with passwords or client certificates in --web-config-file, or with --allow-unauthenticated"
		if a.Tokens != nil {
			status, advice = http.StatusUnauthorized, "this route needs a token from the agent's --api-token-file, as a bearer token or as a password"
			w.Header()["Www-Authenticate"] = []string{`Basic realm="jiffymon"`, `Bearer realm="jiffymon"`}
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(map[string]string{"error": advice}) // fails only if the client has left
	})
}
