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

// newTLSConfig returns the settings for a server at host, whose URL the flag gives.
func newTLSConfig(host, flag string, o *Options) (*tls.Config, error) {
	roots, err := credential.Authorities(o.CAFile, o.Logger)
	if errors.Is(err, credential.ErrNoCertificate) {
		err = fmt.Errorf("%w; want PEM, as from keytool -exportcert -rfc", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.Origin("yarn-ca-file"), err)
	}
	return &tls.Config{
		InsecureSkipVerify: true, // VerifyConnection takes its place
		VerifyConnection: func(state tls.ConnectionState) error {
			// ServerName is the proxy's in a handshake with one, and empty for an address.
			return verifyServer(state.PeerCertificates, roots.Get(), cmp.Or(state.ServerName, host), flag)
		},
	}, nil
}

// verifyServer checks a server's chain, and then its name. keytool writes no
// alternative name unless it is told to. Hadoop and curl then take the common
// name, which Go's own check never does.
func verifyServer(presented []*x509.Certificate, roots *x509.CertPool, host, flag string) error {
	leaf, intermediates := presented[0], x509.NewCertPool()
	for _, certificate := range presented[1:] {
		intermediates.AddCert(certificate)
	}
	chains, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return fmt.Errorf("%w; set --yarn-ca-file", err)
	} else if err != nil {
		return err
	}
	if len(leaf.DNSNames)+len(leaf.IPAddresses) > 0 {
		err = leaf.VerifyHostname(host)
	} else if slices.ContainsFunc(slices.Concat(chains...), constrainsNames) {
		// Verify applies constraints to alternative names only.
		return errors.New("the certificate's authority is limited to certain names, so it needs an alternative name (keytool -ext san=dns:HOST)")
	} else if name := leaf.Subject.CommonName; certificateFor(name).VerifyHostname(host) != nil {
		err = fmt.Errorf("the certificate is made out to %.300q, not %s", name, host)
	}
	if err != nil {
		return fmt.Errorf("%w; put the certificate's name in %s", err, flag)
	}
	return nil
}

// certificateFor returns a certificate whose alternative name is a host name or an address.
func certificateFor(name string) *x509.Certificate {
	return &x509.Certificate{DNSNames: []string{name}, IPAddresses: []net.IP{net.ParseIP(name)}}
}

func constrainsNames(c *x509.Certificate) bool {
	return len(c.PermittedDNSDomains)+len(c.ExcludedDNSDomains)+len(c.PermittedIPRanges)+len(c.ExcludedIPRanges) > 0
}
