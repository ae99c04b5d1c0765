package yarn

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"jiffymon/internal/nodetest"
)

// fromKeytool reads a file that testdata/keytool/make.sh has made.
func fromKeytool(t *testing.T, name string) (chain []*x509.Certificate) {
	t.Helper()
	text, err := os.ReadFile("testdata/keytool/" + name + ".pem")
	if err != nil {
		t.Fatal(err)
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			t.Fatal(err)
		}
		chain = append(chain, certificate)
	}
	return chain
}

func TestTheChainIsVerifiedAndThenTheName(t *testing.T) {
	const accepted = "<nil>"
	for _, c := range []struct{ presented, trusted, host, want string }{
		{"plain", "ca", "w7.example.com", accepted},
		{"plain", "ca", "W7.Example.com", accepted},
		{"plain", "ca", "w8.example.com", `made out to "w7.example.com", not w8.example.com`},
		{"plain", "ca", "w7", "made out to"},
		{"plain", "limited-ca", "w7.example.com", "unknown authority"},
		{"chain", "ca", "w7.example.com", accepted},
		{"self-signed", "self-signed", "w7.example.com", accepted},
		{"self-signed", "self-signed", "w8.example.com", "made out to"},
		{"self-signed", "ca", "w7.example.com", "unknown authority"},
		{"wildcard", "ca", "w7.example.com", accepted},
		{"wildcard", "ca", "example.com", "made out to"},
		{"wildcard", "ca", "w7.example.org", "made out to"},
		{"address", "ca", "192.0.2.7", accepted},
		{"address", "ca", "192.0.2.8", "made out to"},
		{"alternative", "ca", "w8.example.com", accepted},
		{"alternative", "ca", "w7.example.com", "valid for w8.example.com"},
		{"client", "ca", "w7.example.com", "incompatible key usage"},
		{"expired", "ca", "w7.example.com", "expired"},
		{"limited", "limited-ca", "w7.example.com", "limited to certain names"},
	} {
		config, err := newTLSConfig(c.host, "--yarn-url", &Options{CAFile: "testdata/keytool/" + c.trusted + ".pem"})
		if err == nil {
			err = config.VerifyConnection(tls.ConnectionState{PeerCertificates: fromKeytool(t, c.presented)})
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestBothManagersAreKnownByACommonName(t *testing.T) {
	for name, want := range map[string]string{"127.0.0.1": "<nil>", "w7": "put the certificate's name in --yarn-"} {
		public, key, _ := ed25519.GenerateKey(nil)
		template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour)}
		der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
		if err != nil {
			t.Fatal(err)
		}
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"nodeInfo":{},"clusterInfo":{"haState":"ACTIVE"}}`)
		}))
		server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
		server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
		server.StartTLS()
		t.Cleanup(server.Close)

		files := nodetest.NewTree(t, nodetest.Files{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))})
		o := Options{URL: server.URL, CAFile: filepath.Join(files.Root, "ca.pem")}
		queues, err := NewApps([]string{server.URL}, *complete(o))
		if err != nil {
			t.Fatal(err)
		}
		for _, err := range []error{askOnce(t.Context(), o), queues.Check(t.Context())} {
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("CN=%s: got %v, want %s", name, err, want)
			}
		}
	}
}
