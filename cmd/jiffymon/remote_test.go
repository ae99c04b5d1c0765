package main

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"jiffymon/internal/agent"
	"jiffymon/internal/metrictest"
)

func TestASilentServerTimesOutAndItsHandshakesDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, err := new(remoteAccess).open(&app{}, "https://localhost")
		if err != nil {
			t.Fatal(err)
		}
		open := metrictest.Silence(t, remote.Client.Transport.(*http.Transport))
		for range 100 {
			if err := remote.Get(t.Context(), "snapshot", nil, nil); err == nil || !strings.Contains(err.Error(), "no answer in 10s") {
				t.Fatalf("got %v", err)
			}
		}
		if synctest.Wait(); open.Load() > 2 {
			t.Errorf("%d connections are open", open.Load())
		}
	})
}

func TestFromTakesHostAndPortOrAURL(t *testing.T) {
	for text, want := range map[string]string{
		"hub:14713": "http://hub:14713", "hub:443": "https://hub:443", "[::1]:80": "http://[::1]:80", "https://hub/jiffymon": "https://hub/jiffymon",
		"hub": "", "hub:": "", ":80": "", "hub:65536": "", "http:/hub": "", "ann@hub:80": "", "a/b:80": "", "ftp://hub:21": "",
	} {
		from, err := serverType().Parse(text)
		if got := new(remoteAccess).urlOf(from); (err == nil) != (want != "") || err == nil && got != want {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
	secure := remoteAccess{tls: agent.TLSFiles{CAFile: "ca.pem"}}
	if got := secure.urlOf("hub:14713"); got != "https://hub:14713" {
		t.Errorf("with a certificate to trust, got %s", got)
	}
}

func TestAFileThatIsNamedLikeAServerIsStillAFile(t *testing.T) {
	t.Chdir(filepath.Dir(writeFile(t, "incident-03:12", "")))
	from, err := serverOrFileType().Parse("incident-03:12")
	if source := (historySource{from: from}); err != nil || !source.isFile() {
		t.Errorf("got %q, %v", from, err)
	}
}

func TestEveryCommandWithFromReachesAHostAndPort(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	defer server.Close()
	for _, command := range []string{"top", "why", "history", "report", "advise"} {
		if got := jiffymon(t, command, "--from", server.Listener.Addr().String()); got.status != exitFailed || !strings.Contains(got.stderr, "status 418") {
			t.Errorf("%s: got %+v", command, got)
		}
	}
}
