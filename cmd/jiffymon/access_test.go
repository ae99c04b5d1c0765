package main

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const recordsRoute = "/api/v1/finished"

// fromAfar returns the URL of a reverse proxy, through which requests are not local.
func fromAfar(t *testing.T, server *serverProcess) string {
	t.Helper()
	target, err := url.Parse(server.url)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httptest.NewServer(httputil.NewSingleHostReverseProxy(target))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestWhoMayReadTheRecords(t *testing.T) {
	needLinux(t)
	file := writeFile(t, "tokens", "older\nsecret\n")
	receiver := httptest.NewServer(http.NotFoundHandler())
	defer receiver.Close()
	for name, c := range map[string]struct {
		args                   []string
		local, afar, withToken int
	}{
		"by default":         {nil, 200, 403, 403},
		"opened":             {[]string{"--allow-unauthenticated"}, 200, 200, 200},
		"a token":            {[]string{"--api-token-file", file}, 401, 401, 200},
		"a token and opened": {[]string{"--api-token-file", file, "--allow-unauthenticated"}, 401, 401, 200},
		"as on the hub":      {[]string{"--token-file", file}, 401, 401, 200},
		"the hub's token":    {[]string{"--token-file", file, "--heartbeat-url", receiver.URL}, 200, 403, 403},
	} {
		t.Run(name, func(t *testing.T) {
			agent := startServer(t, append([]string{"agent", "--discover=none"}, c.args...)...)
			afar := fromAfar(t, agent)
			for _, request := range []struct {
				url, token string
				want       int
			}{
				{agent.url + recordsRoute, "", c.local}, {afar + recordsRoute, "", c.afar}, {afar + recordsRoute, "wrong", c.afar},
				{afar + recordsRoute, "secret", c.withToken}, {afar + "/metrics", "", 200}, {afar + "/api/v1/snapshot", "wrong", 200},
			} {
				if status, body := ask(t, http.DefaultClient, request.url, request.token); status != request.want {
					t.Errorf("%+v: got %d %.300s", request, status, body)
				}
			}
		})
	}
}

func TestReportSaysHowToGetIn(t *testing.T) {
	needLinux(t)
	file := writeFile(t, "token", "secret")
	closed := fromAfar(t, startServer(t, "agent", "--discover=none"))
	guarded := fromAfar(t, startServer(t, "agent", "--discover=none", "--api-token-file", file))
	for from, want := range map[string]string{closed: "start it with --api-token-file", guarded: "give --from-token-file"} {
		if got := jiffymon(t, "report", "--from", from); got.status != exitFailed || !strings.Contains(got.stderr, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
	for _, args := range [][]string{{"report", "--from", guarded, "--from-token-file", file}, {"top", "--from", closed}} {
		if got := jiffymon(t, args...); got.status != exitDone {
			t.Errorf("%v: got %+v", args, got)
		}
	}
}

func TestAWebConfigurationOpensTheRecordsOnlyToClientsThatItVerifies(t *testing.T) {
	needLinux(t)
	certificate, client := tlsSection(t)
	authority, caFile, _ := issue(t, "authority", nil)
	ours, _, _ := issue(t, "reader", authority)
	homemade, _, _ := issue(t, "reader", nil)
	file := writeFile(t, "web.yaml", certificate)
	agent := &serverProcess{cmd: exec.Command(testBinary(t), "agent", "--discover=none", "--listen=127.0.0.1:0", "--web-config-file", file)}
	agent.cmd.Env, agent.cmd.Stderr = append(os.Environ(), asCommand+"=1"), &agent.stderr
	background(t, agent.cmd)
	agent.waitForLog(t, "TLS is enabled")
	address := loggedAddress.FindStringSubmatch(agent.stderr.String())[1]

	ifGiven := fmt.Sprintf("  client_auth_type: VerifyClientCertIfGiven\n  client_ca_file: %q\n", caFile)
	for name, c := range map[string]struct {
		config string
		pair   *tls.Certificate
		want   int
	}{
		"TLS alone":                 {"", &tls.Certificate{}, 403},
		"a password":                {usersSection(t, "secret"), &tls.Certificate{}, 200},
		"a certificate":             {ifGiven, ours, 200},
		"no certificate":            {ifGiven, &tls.Certificate{}, 403},
		"an unverified certificate": {"  client_auth_type: RequireAnyClientCert\n", homemade, 403},
	} {
		if err := os.WriteFile(file, []byte(certificate+c.config), 0o600); err != nil {
			t.Fatal(err)
		}
		transport := client.Transport.(*http.Transport).Clone()
		transport.DisableKeepAlives = true
		transport.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.pair, nil }
		request, err := http.NewRequest(http.MethodGet, "https://prometheus:secret@"+address+recordsRoute, nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Host = "worker-7.example"
		response, err := (&http.Client{Transport: transport}).Do(request)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if response.Body.Close(); response.StatusCode != c.want {
			t.Errorf("%s: got %d, want %d", name, response.StatusCode, c.want)
		}
	}
}

func TestAHubWithNoCredentialServesOnlyItsOwnMachine(t *testing.T) {
	needLinux(t)
	for flag, want := range map[string]int{"--allow-unauthenticated=false": 401, "--allow-unauthenticated": 200} {
		afar := fromAfar(t, startServer(t, "hub", flag))
		for path, want := range map[string]int{"/api/v1/apps": want, "/healthz": 200} {
			if status, body := ask(t, http.DefaultClient, afar+path, ""); status != want {
				t.Errorf("%s with %s: got %d %s, want %d", path, flag, status, body, want)
			}
		}
		if want == 401 {
			startReporter(t, "worker-7", afar).waitForLog(t, "only direct requests to localhost")
		}
	}
}
