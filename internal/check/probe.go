package check

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"jiffymon/internal/credential"
	"jiffymon/internal/httpclient"
)

// timeout is how long a server may take to answer.
const timeout = 5 * time.Second

// checkWritable returns an error unless we can write in a directory, or can create it.
func checkWritable(dir string) error {
	info, err := os.Stat(dir)
	switch parent := filepath.Dir(dir); {
	case errors.Is(err, fs.ErrNotExist) && parent != dir:
		return checkWritable(parent)
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is not a directory", dir)
	}
	if err := mayWrite(dir); err != nil {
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

// tryGet sends a GET, to try the connection and the credentials. A response
// that refuses only the method is a success. The token and config may be empty.
func tryGet(ctx context.Context, target *url.URL, token string, config *tls.Config) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return errors.New("not a URL") // err would quote its query
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := httpclient.New(httpclient.Options{Timeout: timeout, Proxy: true, TLS: config, DisableKeepAlives: true}).Do(request)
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
