package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

func startReporter(t *testing.T, node, url string, args ...string) *serverProcess {
	t.Helper()
	return startServer(t, append([]string{
		"agent", "--discover=none", "--interval=100ms", "--node-name", node, "--heartbeat-url", url, "--heartbeat-interval=100ms",
	}, args...)...)
}

func (s *serverProcess) waitForLog(t *testing.T, text string) {
	t.Helper()
	eventually(t, "the log says "+text, func() bool { return strings.Contains(s.stderr.String(), text) })
}

func TestAnAgentReportsToAHubAndFollowsItsToken(t *testing.T) {
	needLinux(t)
	const right, wrong = "the-right-secret", "the-wrong-secret"
	hub := startServer(t, "hub", "--token-file", writeFile(t, "tokens", "older\n"+right+"\n"), "--feeds-listen=127.0.0.1:0")
	tokenFile := writeFile(t, "token", wrong)
	agent := startReporter(t, "worker-7", hub.url, "--token-file", tokenFile)
	agent.waitForLog(t, "status 401")
	if err := os.WriteFile(tokenFile, []byte(right+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}

	feeds := "http://" + regexp.MustCompile(`feeds=(\S+)`).FindStringSubmatch(hub.stderr.String())[1]
	eventually(t, "the feed has the node", func() bool {
		_, body := ask(t, http.DefaultClient, feeds+"/watcher", "")
		return strings.Contains(body, `"worker-7"`)
	})
	for _, c := range []struct {
		url, token string
		want       int
	}{
		{hub.url + "/api/v1/nodes", right, http.StatusOK},
		{hub.url + "/", right, http.StatusOK},
		{hub.url + "/api/v1/nodes", wrong, http.StatusUnauthorized},
		{hub.url + "/watcher", "", http.StatusUnauthorized},
		{feeds + "/api/v1/nodes", right, http.StatusNotFound},
	} {
		if status, _ := ask(t, http.DefaultClient, c.url, c.token); status != c.want {
			t.Errorf("%s with the token %q: %d, want %d", c.url, c.token, status, c.want)
		}
	}
	_, metrics := agent.get(t, "/metrics")
	agent.stop(t)
	hub.stop(t)
	if all := metrics + agent.stderr.String() + hub.stderr.String(); strings.Contains(all, "secret") {
		t.Errorf("a token is in\n%s", all)
	}
}

// issue writes a certificate for name and 127.0.0.1, which signs itself if
// there is no authority.
func issue(t *testing.T, name string, authority *tls.Certificate) (pair *tls.Certificate, certFile, keyFile string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: authority == nil, BasicConstraintsValid: true,
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	private, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	certFile = writeFile(t, "tls.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	keyFile = writeFile(t, "tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private})))
	loaded, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		t.Fatal(err)
	}
	return &loaded, certFile, keyFile
}

func TestAClientCertificateBindsANodesName(t *testing.T) {
	needLinux(t)
	authority, caFile, _ := issue(t, "authority", nil)
	clientCAFile := writeFile(t, "clients.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Leaf.Raw})))
	_, hubCert, hubKey := issue(t, "hub", authority)
	hub := &serverProcess{cmd: exec.Command(testBinary(t), "hub", "--listen=127.0.0.1:0", "--tls-cert-file", hubCert, "--tls-key-file", hubKey, "--tls-client-ca-file", clientCAFile)}
	hub.cmd.Env, hub.cmd.Stderr = append(os.Environ(), asCommand+"=1"), &hub.stderr
	background(t, hub.cmd)
	hub.waitForLog(t, "listening")
	url := "https://" + loggedAddress.FindStringSubmatch(hub.stderr.String())[1]

	startReporter(t, "worker-7", url).waitForLog(t, "certificate signed by unknown authority")
	startReporter(t, "worker-7", url, "--heartbeat-ca-file", caFile).waitForLog(t, "client certificate is missing")
	_, certFile, keyFile := issue(t, "worker-8", authority)
	agent := startReporter(t, "worker-7", url, "--heartbeat-ca-file", caFile, "--heartbeat-cert-file", certFile, "--heartbeat-key-file", keyFile)
	agent.waitForLog(t, "not made out to the node")

	// The right certificate needs no restart.
	pair, newCert, newKey := issue(t, "system:node:worker-7", authority)
	for from, to := range map[string]string{newCert: certFile, newKey: keyFile} {
		if err := os.Rename(from, to); err != nil {
			t.Fatal(err)
		}
	}
	roots := x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	client := func(pairs ...tls.Certificate) *http.Client {
		return &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: pairs}}}
	}
	eventually(t, "the hub lists the node", func() bool {
		_, body := ask(t, client(*pair), url+"/api/v1/nodes", "")
		return strings.Contains(body, `"name":"worker-7"`)
	})
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/api/v1/nodes": http.StatusUnauthorized} {
		if status, _ := ask(t, client(), url+path, ""); status != want {
			t.Errorf("%s with no certificate: %d, want %d", path, status, want)
		}
	}

	// An open connection does not outlast the trust in its authority.
	_, otherCA, _ := issue(t, "another authority", nil)
	logged := len(agent.stderr.String())
	if err := os.Rename(otherCA, clientCAFile); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the agent is refused", func() bool { return strings.Contains(agent.stderr.String()[logged:], "no longer trusted") })
}

func TestWrongSettingsOfHeartbeatsAreNamed(t *testing.T) {
	needLinux(t)
	empty := writeFile(t, "empty", "\n")
	_, cert, key := issue(t, "hub", nil)
	agent := func(args ...string) []string {
		return append([]string{"agent", "--discover=none", "--listen=127.0.0.1:0", "--heartbeat-url=http://127.0.0.1:1"}, args...)
	}
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"hub", "--listen=:0"}, "--allow-unauthenticated"},
		{[]string{"hub", "--listen=0.0.0.0:0", "--tls-cert-file", cert, "--tls-key-file", key}, "--allow-unauthenticated"},
		{[]string{"hub", "--token-file", empty}, "holds no token"},
		{[]string{"hub", "--tls-cert-file", cert}, "needs --tls-key-file"},
		{[]string{"hub", "--tls-client-ca-file", cert}, "needs --tls-cert-file"},
		{[]string{"hub", "--tls-cert-file", cert, "--tls-key-file", empty}, "--tls-cert-file"},
		{[]string{"hub", "--tls-cert-file", cert, "--tls-key-file", key, "--tls-client-ca-file", key}, "holds no PEM certificate"},
		{[]string{"hub", "--yarn-rm-url=https://127.0.0.1:1", "--yarn-ca-file", key}, "want PEM"},
		{[]string{"hub", "--yarn-rm-url=https://127.0.0.1:1", "--yarn-keytab", key}, "is not a keytab"},
		{[]string{"hub", "--yarn-principal=hub"}, "needs --yarn-keytab"},
		{agent("--token-file", empty), "holds no token"},
		{agent("--heartbeat-url=http://127.0.0.1:1/api/v1/heartbeat"), "repeats"},
		{agent("--heartbeat-key-file", key), "needs --heartbeat-cert-file"},
		{agent("--heartbeat-ca-file", cert), "want an https URL"},
	} {
		if got := jiffymon(t, c.args...); got.status != exitUsage || !strings.Contains(got.stderr, c.want) || strings.Count(got.stderr, "\n") != 1 {
			t.Errorf("%v: got %+v, want one line with %q", c.args, got, c.want)
		}
	}
}
