// Package httpclient builds every HTTP client of jiffymon. A client follows no
// redirect, so credentials go only to the configured address. Its errors leave
// out the URL, whose query may hold a key.
package httpclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const (
	maxHeaderBytes = 64 << 10
	// MaxRetryAfter is the longest pause that a server can ask for.
	MaxRetryAfter = 10 * time.Minute
)

// Options configures [New].
type Options struct {
	// Timeout bounds a request, from connecting to the end of the body. Zero is none.
	Timeout time.Duration
	// Stream exempts the body from Timeout. The request's context still bounds it.
	Stream bool
	// Proxy makes the client obey HTTP_PROXY, HTTPS_PROXY and NO_PROXY.
	Proxy bool
	// Socket is a Unix socket to connect to, whatever the URL's host.
	Socket string

	// These are as in [http.Transport].
	TLS                                   *tls.Config
	IdleConnTimeout                       time.Duration
	DisableKeepAlives, DisableCompression bool
}

// A Client sends requests. It is safe for concurrent use.
type Client struct{ http.Client }

// New returns a client with its own pool of connections.
func New(o Options) *Client {
	// A dial and a handshake outlive the request that began them, so each needs
	// its own timeout. Otherwise they would pile up at a silent server.
	dialer := &net.Dialer{Timeout: o.Timeout}
	transport := &http.Transport{
		DialContext: dialer.DialContext, TLSClientConfig: o.TLS, TLSHandshakeTimeout: o.Timeout,
		IdleConnTimeout: o.IdleConnTimeout, MaxResponseHeaderBytes: maxHeaderBytes,
		DisableKeepAlives: o.DisableKeepAlives, DisableCompression: o.DisableCompression,
	}
	if o.Proxy {
		transport.Proxy = http.ProxyFromEnvironment
	}
	if o.Socket != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", o.Socket)
		}
	}
	if o.Stream {
		transport.ResponseHeaderTimeout, o.Timeout = o.Timeout, 0
	}
	return &Client{http.Client{
		Transport: transport, Timeout: o.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Do is [http.Client.Do], without the URL in its error.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	response, err := c.Client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return response, err
}

// ErrTooLarge is wrapped by the error of [ReadBody] for a body past its limit.
var ErrTooLarge = errors.New("the answer is larger")

// ReadBody reads a body of at most limit bytes, a whole number of MiB. If the
// body breaks off, it returns what arrived with the error.
func ReadBody(body io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
	if len(data) > limit {
		return data, fmt.Errorf("%w than %d MiB", ErrTooLarge, limit>>20)
	}
	return data, err
}

// RetryAfter returns the pause that a response asks for, or zero.
func RetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, MaxRetryAfter)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(time.Until(at), MaxRetryAfter)
	}
	return 0
}
