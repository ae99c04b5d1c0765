package httpclient

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"jiffymon/internal/metrictest"
)

// get sends a request with a key in its query to h, and reads the answer.
func get(t *testing.T, o Options, h http.HandlerFunc) (status int, err error) {
	client := New(o)
	client.Transport.(*http.Transport).DialContext = metrictest.ServePipes(t, h).Dial
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/?key=secret", nil)
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = ReadBody(response.Body, 1<<20)
	return response.StatusCode, err
}

func TestNoRedirectIsFollowed(t *testing.T) {
	if status, err := get(t, Options{}, http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP); status != http.StatusTemporaryRedirect || err != nil {
		t.Errorf("got %d, %v", status, err)
	}
}

func TestTheTimeoutBoundsTheBodyUnlessItIsAStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct{ stream, headersAtOnce, ok bool }{{false, false, false}, {false, true, false}, {true, false, false}, {true, true, true}} {
			_, err := get(t, Options{Timeout: time.Second, Stream: c.stream}, func(w http.ResponseWriter, r *http.Request) {
				if c.headersAtOnce {
					w.(http.Flusher).Flush()
				}
				select {
				case <-r.Context().Done():
				case <-time.After(time.Minute):
				}
			})
			if (err == nil) != c.ok || err != nil && strings.Contains(err.Error(), "secret") {
				t.Errorf("%+v: got %v", c, err)
			}
		}
	})
}

func TestABodyMayReachItsLimitAndNotPassIt(t *testing.T) {
	for size, want := range map[int64]error{1 << 20: nil, 1<<20 + 1: ErrTooLarge, 1 << 62: ErrTooLarge} {
		if _, err := ReadBody(io.LimitReader(metrictest.Endless(" "), size), 1<<20); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v", size, err)
		}
	}
}

func TestOnlyAClientThatAsksUsesAProxy(t *testing.T) {
	for _, proxy := range []bool{false, true} {
		if got := New(Options{Proxy: proxy}).Transport.(*http.Transport).Proxy != nil; got != proxy {
			t.Errorf("with Proxy %v: %v", proxy, got)
		}
	}
}
