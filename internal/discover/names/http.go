package names

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"jiffymon/internal/httpclient"
)

const (
	// requestTimeout bounds everything but a watch.
	requestTimeout = 30 * time.Second
	// maxObjectBytes bounds one pod, or one answer of a socket. The API server
	// itself refuses an object over 3 MiB.
	maxObjectBytes = 8 << 20
	// maxListed bounds a list within such an object.
	maxListed = 1000
)

// A statusError is an answer other than 200, or a Status of the API server.
type statusError struct {
	Code       int
	Message    string
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return fmt.Sprintf("the server answered %d %s: %.300q", e.Code, http.StatusText(e.Code), e.Message)
}

// get requests an address, and passes the answer to read if it is a 200. The token
// may be empty. It uses no proxy.
func get(ctx context.Context, opts httpclient.Options, address, token string, read func(*http.Response) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.Header = http.Header{"Accept": {"application/json"}, "User-Agent": {"jiffymon"}}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	opts.Timeout = requestTimeout
	opts.DisableKeepAlives = true // requests are rare, and an idle connection keeps Podman's service alive
	response, err := httpclient.New(opts).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		status := &statusError{}
		_ = json.NewDecoder(io.LimitReader(response.Body, 16<<10)).Decode(status) // the code says enough without a message
		status.Code, status.retryAfter = response.StatusCode, httpclient.RetryAfter(response.Header)
		return status
	}
	if err := read(response); err != nil {
		return fmt.Errorf("read the answer: %w", err)
	}
	return nil
}

// A stream decodes JSON of any length, one bounded value at a time.
type stream struct {
	decoder *json.Decoder
	body    *io.LimitedReader // its limit is renewed for each value
}

var errTooLarge = fmt.Errorf("an object is larger than %d MiB", maxObjectBytes>>20)

func newStream(body io.Reader) *stream {
	limited := &io.LimitedReader{R: body, N: maxObjectBytes}
	return &stream{json.NewDecoder(limited), limited}
}

func (s *stream) next(v any) error {
	s.body.N = maxObjectBytes
	err := s.decoder.Decode(v)
	if err != nil && s.body.N == 0 {
		return errTooLarge
	}
	return err
}

// malformed reports whether an error of next says that the body holds something
// wrong, not that it ended or broke off.
func malformed(err error) bool {
	return errors.Is(err, errTooLarge) || errors.As(err, new(*json.SyntaxError)) || errors.As(err, new(*json.UnmarshalTypeError))
}

// each reads an array or object that starts with the delimiter open, or null.
// element must consume one element, or one key and its value.
func (s *stream) each(open json.Delim, element func() error) error {
	token, err := s.decoder.Token()
	if err != nil || token == nil {
		return err
	}
	if token != open {
		return fmt.Errorf("it has %.40q where %q should be", fmt.Sprint(token), open.String())
	}
	for s.decoder.More() {
		if err := element(); err != nil {
			return err
		}
	}
	_, err = s.decoder.Token()
	return err
}

// A shortList is a JSON array of which only the first maxListed elements are
// kept. An element can be three bytes of JSON and take a hundred once decoded.
type shortList[T any] []T

func (l *shortList[T]) UnmarshalJSON(data []byte) error {
	var first [maxListed]*T // package json skips what does not fit an array
	err := json.Unmarshal(data, &first)
	for _, element := range first {
		if element != nil {
			*l = append(*l, *element)
		}
	}
	return err
}
