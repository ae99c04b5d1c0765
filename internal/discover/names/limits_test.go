package names

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"jiffymon/internal/nodetest"
	"jiffymon/metric"
)

// endless answers with start, and then with one piece after another for as long as they are read.
func endless(start string, piece func(i int) string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		_, err := io.WriteString(w, start)
		for i := 0; err == nil; i++ {
			_, err = io.WriteString(w, piece(i))
		}
	}
}

func TestEndlessAnswersAreRefused(t *testing.T) {
	nodetest.Capped(t, 96, func(t *testing.T) {
		text := strings.Repeat("x", 64<<10)
		filler := func(int) string { return text }
		nesting := func(int) string { return `{"x":` }
		pod := func(i int) string { return fmt.Sprintf(`{"metadata":{"uid":"%d"}}`, i) }

		list := func(handler http.HandlerFunc) error { return APIServer(serveAPI(t, handler)).Check(t.Context()) }
		watch := func(handler http.HandlerFunc, known int) error {
			a := APIServer(serveAPI(t, handler)).(*apiServer)
			a.version = "1"
			for i := range known {
				a.pods.byUID[fmt.Sprint("known ", i)] = keptPod{}
			}
			return a.follow(t.Context(), func() {})
		}
		for name, c := range map[string]struct {
			err  error
			want string
		}{
			"a container": {Socket(metric.Docker, serveDaemon(t, endless(`[{"Id":"`, filler)), nil).Check(t.Context()), "larger than 8 MiB"},
			"a pod":       {list(endless(`{"items":[{"kind":"`, filler)), "larger than 8 MiB"},
			"nesting":     {list(endless(`{"items":[`, nesting)), "exceeded max depth"},
			"pods":        {list(endless(`{"items":[`, func(i int) string { return pod(i) + "," })), "more than 20000 pods"},
			"labels":      {list(endless(`{"items":[`, func(i int) string { return largePod(i, 500, 1000) + "," })), "32 MiB of their names"},
			"an event":    {watch(endless(`{"type":"`, filler), 0), "larger than 8 MiB"},
			"events":      {watch(endless("", func(i int) string { return `{"type":"ADDED","object":` + pod(i) + "}" }), maxPods-100), "more than 20000 pods"},
		} {
			if !strings.Contains(fmt.Sprint(c.err), c.want) {
				t.Errorf("%s: got %.300v, want %s", name, c.err, c.want)
			}
		}
	})
}

// largePod has so many containers, and so many bytes in each of its strings.
func largePod(n, containers, length int) string {
	text := strings.Repeat("x", length)
	var specs, statuses []string
	for i := range containers {
		specs = append(specs, fmt.Sprintf(`{"name":"%d%s","image":%[2]q,"resources":{"limits":{"cpu":"1","memory":"1Gi"}}}`, i, text))
		statuses = append(statuses, fmt.Sprintf(`{"name":"%d%s","containerID":"cri-o://%032x%032[1]x"}`, i, text, n))
	}
	return fmt.Sprintf(`{"metadata":{"uid":"%036d","name":%q,"namespace":%[2]q},"spec":{"containers":[%s]},"status":{"qosClass":"Burstable","containerStatuses":[%s]}}`,
		n, text, strings.Join(specs, ","), strings.Join(statuses, ","))
}

// The chart gives the agent 256 MiB.
func TestTheLargestAnswersFitInMemory(t *testing.T) {
	t.Parallel()
	nodetest.Capped(t, 128, func(t *testing.T) {
		a := APIServer(serveAPI(t, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"metadata":{"resourceVersion":"1"},"items":[`)
			for i := range maxPods - 1 {
				fmt.Fprint(w, largePod(i, 1, 60), ",")
			}
			crowd := strings.Repeat("{},", maxObjectBytes/3-100)
			fmt.Fprint(w, `{"status":{"containerStatuses":[`, crowd, `{}]}}]}`)
		})).(*apiServer)
		for range 2 { // the old set stands until a new list is whole
			pods, _, err := a.list(t.Context())
			if err != nil || len(pods.byUID) != maxPods {
				t.Fatalf("the list of %d pods: %v", maxPods, err)
			}
			a.pods = pods
			a.publish(func() {})
		}
	})
}

func TestLongNamesAreNotKeptWhole(t *testing.T) {
	nodetest.Capped(t, 32, func(t *testing.T) {
		long := strings.Repeat("x", 1<<20)
		var ids []string
		var list []io.Reader
		for i, before := 0, "["; i < idsPerRequest; i, before = i+1, "," {
			ids = append(ids, fmt.Sprintf("%064x", i))
			list = append(list, strings.NewReader(before+`{"Id":"`+ids[i]+`","Names":["/`), strings.NewReader(long), strings.NewReader(`"]}`))
		}
		index := map[string]*entry{}
		if err := parseContainers(io.MultiReader(append(list, strings.NewReader("]"))...), ids, index); err != nil || len(index) != len(ids) {
			t.Fatalf("got %d containers, %v", len(index), err)
		}
		if n := len(index[ids[0]].name); n == 0 || n > 1024 {
			t.Errorf("a name has %d bytes", n)
		}
	})
}

func TestLinksUpToTheLimitAreReadAndMoreRefused(t *testing.T) {
	t.Parallel()
	nodetest.Capped(t, 64, func(t *testing.T) {
		links, pod := &logLinks{dir: t.TempDir()}, strings.Repeat("p", 180)
		var file string
		for i := range maxLinks {
			if name := fmt.Sprintf("%s/%s_n_c-%064x.log", links.dir, pod, i); i%500 == 0 { // hard links are much quicker to make than files
				file = write(t, name, "")
			} else if err := os.Link(file, name); err != nil {
				t.Fatal(err)
			}
		}
		all, err := links.fetch(t.Context(), nil)
		one, _ := links.fetch(t.Context(), []string{id("0")})
		if len(all) != maxLinks || len(one) != 1 {
			t.Errorf("got %d links, and %d for one container: %v", len(all), len(one), err)
		}
		write(t, links.dir+"/another", "")
		if _, err := links.fetch(t.Context(), []string{id("0")}); !strings.Contains(fmt.Sprint(err), "more than 100000 entries") {
			t.Errorf("got %v", err)
		}
	})
}
