package credential

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Bearer returns a request's bearer token, or "".
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// BearerOrPassword also takes the token from the password of basic
// authentication, which is how a browser can give it.
func BearerOrPassword(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	return Bearer(r)
}

// Matches reports whether token is one of those accepted. It compares digests,
// so that its timing does not even reveal a token's length.
func Matches(token string, accepted []string) bool {
	given, matches := sha256.Sum256([]byte(token)), 0
	for _, candidate := range accepted {
		want := sha256.Sum256([]byte(candidate))
		matches |= subtle.ConstantTimeCompare(given[:], want[:])
	}
	return matches == 1
}

// proxyHeaders are the headers that proxies add to a request.
var proxyHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}

// Local reports whether a request comes directly from a program on this machine.
// No header can make a request local.
//
// A loopback peer is not enough. A service mesh's sidecar connects from loopback
// to the pod's address, a reverse proxy marks the request with a header, and a web
// page whose DNS name was rebound to 127.0.0.1 still sends that name as the Host.
func Local(r *http.Request) bool {
	server, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return ok && isLoopback(server.String()) && isLoopback(r.RemoteAddr) && namesThisMachine(r.Host) &&
		!slices.ContainsFunc(proxyHeaders, func(name string) bool { return r.Header[name] != nil })
}

func isLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().IsLoopback()
}

// namesThisMachine accepts only local hosts that need no DNS lookup.
func namesThisMachine(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || ip.IsUnspecified()
	}
	return host == "" || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}
