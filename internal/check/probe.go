package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"syscall"
	"time"

	"jiffymon/internal/credential"
	"jiffymon/internal/httpclient"
	"jiffymon/publish"
)

// timeout is how long a server may take to answer.
const timeout = 5 * time.Second

// checkWritable returns an error unless we can write in a directory, or can create it.
func checkWritable(dir string) error {
	switch err := mayWrite(dir + "/."); { // with the dot, a file gives ENOTDIR
	case errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir:
		return checkWritable(filepath.Dir(dir))
	case errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%s is not a directory", dir)
	case err != nil:
		return fmt.Errorf("write in %s: %w", dir, err)
	}
	return nil
}

// tryConnect opens and closes a connection to the server of a URL, or to the
// proxy that the environment has for it.
func tryConnect(ctx context.Context, server *url.URL) error {
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: server})
	if err != nil {
		return errors.New("the proxy variable is not a URL") // err would quote its password
	}
	server = cmp.Or(proxy, server)
	dialer := net.Dialer{Timeout: timeout}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), server.Scheme)))
	if err != nil {
		return err
	}
	return conn.Close()
}

// errNotFound is a 404. The path may be wrong, or it may accept only POST.
var errNotFound = errors.New("it answers a GET with 404")

// tryGet sends a GET, to try the connection and the credentials of heartbeats.
// A response that refuses only the method is a success.
func tryGet(ctx context.Context, target *url.URL, opts publish.HeartbeatOptions) error {
	request, token := &http.Request{Method: http.MethodGet, URL: target, Header: http.Header{}}, ""
	if opts.Token != nil {
		token = opts.Token()
		request.Header.Set("Authorization", "Bearer "+token)
	}
	client := httpclient.Options{Timeout: timeout, Proxy: true, DisableKeepAlives: true}
	if opts.TLS != nil {
		client.TLS = opts.TLS()
	}
	response, err := httpclient.New(client).Do(request.WithContext(ctx))
	if err != nil {
		return credential.Redact(err, target, token)
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("it refuses the credentials (status %d)", status)
	case status == http.StatusNotFound:
		return errNotFound
	case status/100 == 3:
		return fmt.Errorf("it redirects (status %d), and a heartbeat does not follow", status)
	case status >= 500 && status != http.StatusNotImplemented:
		return fmt.Errorf("it answers with status %d", status)
	}
	return nil
}
