package main

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/spf13/pflag"

	"jiffymon/internal/config"
	"jiffymon/internal/credential"
)

// openRoutes need no credential. They tell only of the present, and the status
// page shows nothing but the snapshot. Any route that is not listed is guarded.
var openRoutes = []string{"/", "/metrics", "/api/v1/snapshot", "/healthz", "/readyz"}

// access decides who may use the agent's guarded routes.
type access struct {
	tokenFile            string
	allowUnauthenticated bool

	tokens *credential.File[[]string] // nil without a token file
	// verified, if set, reports whether the web configuration knows the client.
	verified func(*http.Request) bool
}

func (a *access) declare(flags *pflag.FlagSet) {
	config.Var(flags, &a.tokenFile, "api-token-file", "", config.File().OrEmpty(),
		"file of bearer tokens, one to a line, of which a reader of the agent's records needs one (default: --token-file, if the agent sends no heartbeats)")
	declareAllowUnauthenticated(flags, &a.allowUnauthenticated)
}

// declareAllowUnauthenticated declares the setting that agents and hubs share.
func declareAllowUnauthenticated(flags *pflag.FlagSet, allow *bool) {
	config.Var(flags, allow, "allow-unauthenticated", false, config.Bool(), "where no credential is set, serve every route to anyone, also beyond loopback")
}

// open reads the tokens from the file that a setting names, unless it names none
// or there are tokens already.
func (a *access) open(app *app, setting, file string) (err error) {
	if file == "" || a.tokens != nil {
		return nil
	}
	if a.tokens, err = credential.Tokens(file, app.log); err != nil {
		return app.settings.Invalid(setting, "%w", err)
	}
	return nil
}

// allows asks for a token on loopback too, once there is one: that is how to
// keep out the node's own jobs, and a proxy that does not mark its requests.
func (a *access) allows(r *http.Request) bool {
	switch {
	case slices.Contains(openRoutes, r.URL.EscapedPath()), a.verified != nil && a.verified(r):
		return true
	case a.tokens != nil:
		return credential.Matches(credential.BearerOrPassword(r), a.tokens.Get())
	}
	return a.allowUnauthenticated || credential.Local(r)
}

func (a *access) guard(next http.Handler) http.Handler {
	status, advice := http.StatusForbidden, "without a credential this route serves only direct requests to localhost: "+
		"start the agent with --api-token-file, with passwords or client certificates in --web-config-file, or with --allow-unauthenticated"
	if a.tokens != nil {
		status, advice = http.StatusUnauthorized, "this route needs a token from the agent's --api-token-file, as a bearer token or as a password"
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.allows(r) {
			next.ServeHTTP(w, r)
			return
		}
		if status == http.StatusUnauthorized {
			w.Header()["Www-Authenticate"] = []string{`Basic realm="jiffymon"`, `Bearer realm="jiffymon"`}
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(map[string]string{"error": advice}) // fails only if the client has left
	})
}
