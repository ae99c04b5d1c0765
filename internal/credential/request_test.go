package credential

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
)

func TestOnlyADirectRequestOverLoopbackIsLocal(t *testing.T) {
	for name, c := range map[string]struct {
		peer, server, host, header string
		local                      bool
	}{
		"IPv4":                  {local: true},
		"IPv6":                  {peer: "[::1]:5", server: "[::1]:80", host: "[::1]:80", local: true},
		"a dual-stack listener": {peer: "[::ffff:127.0.0.1]:5", server: "[::ffff:127.0.0.1]:80", local: true},
		"localhost":             {host: "LocalHost:8080", local: true},
		"the listen address":    {host: "0.0.0.0:80", local: true},

		"another machine":       {peer: "192.0.2.7:5", server: "192.0.2.1:80"},
		"a forwarded port":      {peer: "192.0.2.7:5"},
		"a sidecar":             {peer: "127.0.0.6:5", server: "192.0.2.1:80"},
		"a claim to be local":   {peer: "192.0.2.7:5", header: "X-Forwarded-For"},
		"a proxy":               {header: "X-Forwarded-For"},
		"a standard proxy":      {header: "Forwarded"},
		"nginx's usual header":  {header: "X-Real-IP"},
		"a proxy's own address": {host: "192.0.2.1"},
		"a rebound name":        {host: "pages.example:80"},
		"a name like ours":      {host: "localhost.pages.example"},
	} {
		server := net.TCPAddrFromAddrPort(netip.MustParseAddrPort(cmp.Or(c.server, "127.0.0.1:80")))
		r := httptest.NewRequestWithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, server), http.MethodGet, "/", nil)
		r.RemoteAddr, r.Host = cmp.Or(c.peer, "127.0.0.1:5"), cmp.Or(c.host, "127.0.0.1:80")
		if c.header != "" {
			r.Header.Set(c.header, "127.0.0.1")
		}
		if got := Local(r); got != c.local {
			t.Errorf("%s: local is %t", name, got)
		}
	}
}
