package hub

import (
	"crypto/x509"
	"net/http"
	"slices"
	"strings"
	"time"

	"jiffymon/internal/credential"
)

// requireReader admits a request that has any one of the configured credentials.
func (h *Hub) requireReader(next route) route {
	if h.opts.Tokens == nil && h.opts.ClientAuthorities == nil {
		return h.requireLocal(next)
	}
	return func(w http.ResponseWriter, r *http.Request) *refusal {
		if h.accepts(credential.BearerOrPassword(r)) || h.hasValidCertificate(r) {
			return next(w, r)
		}
		if h.opts.Tokens != nil {
			w.Header().Add("WWW-Authenticate", `Basic realm="jiffymon"`)
		}
		return refuse(unauthenticated, "the request has no valid token or client certificate")
	}
}

// requireAgent requires every configured credential. If a token were enough,
// its holder could report for any node, whatever its certificate says.
func (h *Hub) requireAgent(next route) route {
	return h.requireLocal(func(w http.ResponseWriter, r *http.Request) *refusal {
		if h.opts.Tokens != nil && !h.accepts(credential.Bearer(r)) {
			return refuse(unauthenticated, "the bearer token is missing or wrong")
		}
		if h.opts.ClientAuthorities != nil && !h.hasValidCertificate(r) {
			return refuse(unauthenticated, "the client certificate is missing, has expired or is no longer trusted")
		}
		return next(w, r)
	})
}

// mayReportFor is for a request that requireAgent has admitted.
func (h *Hub) mayReportFor(r *http.Request, node string) *refusal {
	if h.opts.ClientAuthorities != nil && !namesNode(r.TLS.VerifiedChains[0][0], node) {
		return refuse(wrongNode, "the client certificate is not made out to the node %.80q", node)
	}
	return nil
}

func (h *Hub) accepts(token string) bool {
	return h.opts.Tokens != nil && credential.Matches(token, h.opts.Tokens())
}

// requireLocal refuses proxies and web pages if the hub has no credentials.
func (h *Hub) requireLocal(next route) route {
	return func(w http.ResponseWriter, r *http.Request) *refusal {
		if h.opts.LocalOnly && !credential.Local(r) {
			return refuse(unauthenticated, "without a credential the hub serves only direct requests to localhost: "+
				"start it with --token-file, --tls-client-ca-file or --allow-unauthenticated")
		}
		return next(w, r)
	}
}

// hasValidCertificate reports whether the server verified a client certificate that is
// still valid. A connection can outlast both the certificate and its authority.
func (h *Hub) hasValidCertificate(r *http.Request) bool {
	if h.opts.ClientAuthorities == nil || r.TLS == nil {
		return false
	}
	trusted := x509.VerifyOptions{Roots: h.opts.ClientAuthorities(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	return slices.ContainsFunc(r.TLS.VerifiedChains, func(chain []*x509.Certificate) bool {
		_, err := chain[len(chain)-1].Verify(trusted) // of a root in the pool, this checks no signature
		return err == nil && !time.Now().After(chain[0].NotAfter)
	})
}

// namesNode reports whether a certificate names the node: as its common name,
// with or without a kubelet's prefix, or among its DNS names. A wildcard names no node.
func namesNode(c *x509.Certificate, node string) bool {
	return strings.TrimPrefix(c.Subject.CommonName, "system:node:") == node || slices.Contains(c.DNSNames, node)
}
