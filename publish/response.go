package publish

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"jiffymon/internal/respond"
)

const (
	// maxInFlight is the most requests that one route answers at once. Each
	// route has its own limit, so readers of the API cannot starve a scrape.
	maxInFlight = 8
	// A request keeps its snapshot alive, and a scrape the labels too: some 3 kB for
	// each container. So a large node allows fewer, down to minInFlight.
	containersInFlight = 10_000
	minInFlight        = 2
	// responseTimeout is how long a client may take over a whole response.
	responseTimeout = time.Minute

	responseBuffer = 64 << 10
)

// limit refuses requests beyond the number that a route may have in flight.
func (h *handler) limit(serve http.HandlerFunc) http.Handler {
	var inFlight atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		respond.Within(w, respond.StallTimeout)
		defer inFlight.Add(-1)
		if allowed := h.inFlightLimit(); inFlight.Add(1) > int64(allowed) {
			h.failures.WithLabelValues(failedBusy).Inc()
			w.Header().Set("Retry-After", "1")
			respond.Error(w, http.StatusServiceUnavailable, "too many requests in flight: the limit is "+strconv.Itoa(allowed))
			return
		}
		serve(w, r)
	})
}

func (h *handler) inFlightLimit() int {
	s := h.source.Latest()
	if s == nil || len(s.Containers) == 0 {
		return maxInFlight
	}
	return min(max(containersInFlight/len(s.Containers), minInFlight), maxInFlight)
}

// stream sends what body writes, as it is written.
func (h *handler) stream(w http.ResponseWriter, r *http.Request, contentType string, body func(io.Writer) error) {
	respond.SetHeaders(w, contentType)
	out := bufio.NewWriterSize(respond.Until(w, time.Now().Add(responseTimeout)), responseBuffer)
	var err error
	if h.Gzip && acceptsGzip(r.Header) {
		w.Header().Set("Content-Encoding", "gzip")
		zipped, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // the level is valid
		err = errors.Join(body(zipped), zipped.Close())
	} else {
		err = body(out)
	}
	if err != nil || out.Flush() != nil {
		h.failures.WithLabelValues(failedWrite).Inc()
		// Break the connection, so that the client does not take a partial answer for a whole one.
		panic(http.ErrAbortHandler)
	}
}

func acceptsGzip(header http.Header) bool {
	for offer := range strings.SplitSeq(strings.Join(header.Values("Accept-Encoding"), ","), ",") {
		coding, weight, _ := strings.Cut(strings.ToLower(offer), ";")
		if strings.TrimSpace(coding) == "gzip" {
			q, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(weight), "q="), 64)
			return err != nil || q > 0
		}
	}
	return false
}
