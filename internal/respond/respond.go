// Package respond writes the HTTP responses of the agent and the hub.
package respond

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"time"
)

// SetHeaders sets the content type, and forbids caching and sniffing.
func SetHeaders(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

// Within gives the client d, from now, to read what is written.
func Within(w http.ResponseWriter, d time.Duration) {
	// This fails only for a ResponseWriter with no connection, which needs no deadline.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(d))
}

// StallTimeout is how long a client may go without reading.
const StallTimeout = 10 * time.Second

// Until returns a writer that fails if the client stalls, or has not read all by end.
func Until(w http.ResponseWriter, end time.Time) io.Writer { return deadlineWriter{w, end} }

type deadlineWriter struct {
	w   http.ResponseWriter
	end time.Time
}

func (p deadlineWriter) Write(b []byte) (int, error) {
	Within(p.w, min(StallTimeout, time.Until(p.end)))
	return p.w.Write(b)
}

// InTurn lets a route work on so many requests at once. Another waits a few seconds, and is then refused.
func InTurn(inFlight int, serve http.HandlerFunc) http.HandlerFunc {
	slots := make(chan struct{}, inFlight)
	return func(w http.ResponseWriter, r *http.Request) {
		Within(w, StallTimeout)
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			serve(w, r)
		case <-time.After(StallTimeout / 2):
			w.Header().Set("Retry-After", "1")
			Error(w, http.StatusServiceUnavailable, fmt.Sprint("too many requests in flight: the limit is ", inFlight))
		}
	}
}

// Error sends a refusal.
func Error(w http.ResponseWriter, status int, message string) {
	JSON(w, status, map[string]string{"error": message})
}

// JSON sends body as one line.
func JSON(w http.ResponseWriter, status int, body any) {
	SetHeaders(w, "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}

// Health answers a probe: "ok", or 503 with the problem.
func Health(w http.ResponseWriter, healthy bool, problem string) {
	SetHeaders(w, "text/plain; charset=utf-8")
	if healthy {
		fmt.Fprintln(w, "ok")
		return
	}
	w.WriteHeader(http.StatusServiceUnavailable)
	fmt.Fprintln(w, problem)
}

// Array writes a JSON array, holding the encoding of only one item at a time.
func Array[T any](out *bufio.Writer, items iter.Seq[T], encode func(T) ([]byte, error)) error {
	out.WriteByte('[')
	separator := ""
	for item := range items {
		text, err := encode(item)
		if err != nil {
			return err
		}
		out.WriteString(separator)
		if _, err := out.Write(text); err != nil {
			return err
		}
		separator = ","
	}
	return out.WriteByte(']')
}

// List writes an object that has the members of head, and then an [Array] with that name.
func List[T any](out *bufio.Writer, head any, name string, items iter.Seq[T], encode func(T) ([]byte, error)) error {
	members, err := json.Marshal(head)
	if err != nil {
		return err
	}
	if out.Write(members[:len(members)-1]); string(members) != "{}" {
		out.WriteByte(',')
	}
	out.WriteString(`"` + name + `":`)
	return cmp.Or(Array(out, items, encode), out.WriteByte('}'))
}
