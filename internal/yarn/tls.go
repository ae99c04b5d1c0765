package yarn

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"

	"jiffymon/internal/credential"
)

// newTLSConfig returns the settings for a server at host.
func newTLSConfig(host string, o *Options) (*tls.Config, error) {
	roots, err := credential.Authorities(o.CAFile, o.Logger)
	if errors.Is(err, credential.ErrNoCertificate) {
		err = fmt.Errorf("%w; want PEM, as from keytool -exportcert -rfc", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.origin("yarn-ca-file"), err)
	}
	return &tls.Config{
		InsecureSkipVerify: true, // VerifyConnection takes its place
		VerifyConnection: func(state tls.ConnectionState) error {
			// ServerName is the proxy's in a handshake with one, and empty for an address.
			return verifyServer(state.PeerCertificates, roots.Get(), cmp.Or(state.ServerName, host))
		},
	}, nil
}

// verifyServer checks a server's chain, and then its name. keytool writes no
// alternative name unless it is told to. Hadoop and curl then take the common
// name, which Go's own check never does.
func verifyServer(presented []*x509.Certificate, roots *x509.CertPool, host string) error {
	leaf, intermediates := presented[0], x509.NewCertPool()
	for _, certificate := range presented[1:] {
		intermediates.AddCert(certificate)
	}
	chains, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	switch {
	case err != nil:
		return err
	case len(leaf.DNSNames)+len(leaf.IPAddresses) > 0:
		return leaf.VerifyHostname(host)
	case slices.ContainsFunc(slices.Concat(chains...), constrainsNames):
		// Verify applies constraints to alternative names only.
		return errors.New("the certificate's authority is limited to certain names, so it needs an alternative name (keytool -ext san=dns:HOST)")
	}
	name := leaf.Subject.CommonName
	named := &x509.Certificate{DNSNames: []string{name}}
	if address := net.ParseIP(name); address != nil {
		named = &x509.Certificate{IPAddresses: []net.IP{address}}
	}
	if named.VerifyHostname(host) != nil {
		return wrongNameError{name, host}
	}
	return nil
}

func constrainsNames(c *x509.Certificate) bool {
	return len(c.PermittedDNSDomains)+len(c.ExcludedDNSDomains)+len(c.PermittedIPRanges)+len(c.ExcludedIPRanges) > 0
}

// A wrongNameError is to a common name what [x509.HostnameError] is to alternative names.
type wrongNameError struct{ name, host string }

func (e wrongNameError) Error() string {
	return fmt.Sprintf("the certificate is made out to %.300q, not %s", e.name, e.host)
}
