package yarn

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/metrictest"
	"jiffymon/internal/nodetest"
)

// includes returns a chain of files, each of which includes the next width times.
func includes(length, width int) nodetest.Files {
	files := yarnSite(include("0.xml"))
	for i := range length {
		files[fmt.Sprint(i, ".xml")] = site(strings.Repeat(include(fmt.Sprint(i+1, ".xml")), width))
	}
	files[fmt.Sprint(length, ".xml")] = site()
	return files
}

func doctype(entities, value string) nodetest.Files {
	return nodetest.Files{"yarn-site.xml": "<!DOCTYPE configuration [" + entities + "]>" + site(cpuLimit(value))}
}

func TestLimitsOfTheConfiguration(t *testing.T) {
	nodetest.Capped(t, 64, func(t *testing.T) {
		long := strings.Repeat("x", 1<<20)
		laughs := []byte(`<!ENTITY a0 "1">`)
		for i := range 60 {
			laughs = fmt.Appendf(laughs, `<!ENTITY a%d "&a%d;&a%[2]d;">`, i+1, i)
		}
		for name, c := range map[string]struct {
			files nodetest.Files
			want  string
		}{
			"size of all files": {nodetest.Files{"yarn-site.xml": site(strings.Repeat(include("a.xml"), 10_000)), "a.xml": site(long)}, "larger than 8 MiB"},
			"nesting":           {yarnSite(strings.Repeat("<a>", 1_000_000)), "nested more than 32 deep"},
			"include loop":      {nodetest.Files{"yarn-site.xml": site(include("a.xml")), "a.xml": site(include("./yarn-site.xml"))}, "includes itself"},
			"include depth":     {includes(200, 1), "nested more than 16 deep"},
			"include fan-out":   {includes(10, 10), "more than 256 files"},
			"external entity":   {doctype(`<!ENTITY e SYSTEM "core-site.xml">`, "&e;"), "only entities that stand for plain text"},
			"nested entities":   {doctype(string(laughs), "&a60;"), "only entities that stand for plain text"},
			"repeated entity":   {doctype(`<!ENTITY a "`+long+`">`, strings.Repeat("&a;", 10_000)), "larger than 8 MiB"},
			"repeated encoding": {nodetest.Files{"yarn-site.xml": strings.Repeat(`<?xml version="1.0" encoding="latin1"?>`, 60) + site("\xe9")}, "only once"},
			"expansion":         {yarnSite(cpuLimit(strings.Repeat("${a}", 10_000)), property("a", long)), "expands to more than 1 MiB"},
			"substitutions":     {yarnSite(cpuLimit("${a}"), property("a", "${a}${a}")), "need 20 substitutions or more"},
		} {
			if _, got := resolved(t, c.files, Options{}); !strings.Contains(got, c.want) || len(got) > 2000 {
				t.Errorf("%s: got %.300q, want %s", name, got, c.want)
			}
		}

		dir := nodetest.NewTree(t, yarnSite()).Root
		if err := os.Truncate(filepath.Join(dir, "yarn-site.xml"), 16<<30); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(Options{ConfDir: dir}); !strings.Contains(fmt.Sprint(err), "larger than 8 MiB") {
			t.Errorf("a file of 16 GiB: got %v", err)
		}
	})
}

func TestLimitsOfAReply(t *testing.T) {
	nodetest.Capped(t, 64, func(t *testing.T) {
		piece := strings.Repeat("{},", 10_000)
		for want, pieces := range map[string]int{"larger than 8 MiB": 1 << 30, "more than 50000 containers": 200} {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, err := fmt.Fprint(w, `{"containers":[`)
				for i := 0; i < pieces && err == nil; i++ {
					_, err = fmt.Fprint(w, piece)
				}
				fmt.Fprint(w, "{}]}")
			}))
			c, err := newClient(nodeManager, server.URL, &Options{})
			if err == nil {
				_, err = fetch(t.Context(), c, "containers", decodeContainers)
			}
			if server.Close(); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	})
}

func TestSilentNodeManagerIsGivenUpAndHoldsNoConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, url := range []string{"http://nm.invalid", "https://nm.invalid"} {
			c, err := newClient(nodeManager, url, &Options{})
			if err != nil {
				t.Fatal(err)
			}
			open := metrictest.Silence(t, c.HTTP.Transport.(*http.Transport))
			began := time.Now()
			if _, err := fetch(t.Context(), c, "info", decodeCapacity); err == nil || time.Since(began) != 10*time.Second {
				t.Errorf("%s: got %v after %v", url, err, time.Since(began))
			}
			time.Sleep(time.Second)
			if synctest.Wait(); open.Load() != 0 {
				t.Errorf("%s: the connection is still open", url)
			}
		}
	})
}
