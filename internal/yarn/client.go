package yarn

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"jiffymon/metric"
)

const (
	maxReplyBytes  = 8 << 20
	requestTimeout = 10 * time.Second
	// authCookie is how Hadoop's authentication filter remembers a client.
	authCookie = "hadoop.auth"
)

// A statusError is an answer other than 200.
type statusError int

const errNotFound statusError = http.StatusNotFound

func (e statusError) Error() string { return fmt.Sprintf("%d %s", int(e), http.StatusText(int(e))) }

// A failure is an error that says why the figures are missing. Any other
// error makes them stale.
type failure struct {
	reason metric.Reason
	error
}

func (f *failure) Unwrap() error { return f.error }

// A server is a kind of YARN daemon.
type server struct {
	name, api string
	flag      string // that gives its URL
	proxy     func(*http.Request) (*url.URL, error)
}

var (
	nodeManager     = server{"NodeManager", "/ws/v1/node/", "--yarn-url", nil} // it is on this machine
	resourceManager = server{"ResourceManager", "/ws/v1/cluster/", "--yarn-rm-url", http.ProxyFromEnvironment}
)

// A client makes requests of one server.
type client struct {
	server   server
	base     string
	http     *http.Client
	user     string
	kerberos *kerberos // nil under simple authentication
	cookie   atomic.Pointer[http.Cookie]
}

// newClient takes a user.name in the query of base over that of the options.
func newClient(s server, base string, o *Options) (*client, error) {
	base, query, _ := strings.Cut(base, "?")
	parameters, _ := url.ParseQuery(query)
	address, err := url.Parse(base)
	if err != nil {
		return nil, fmt.Errorf("%s is no URL", s.flag)
	}
	transport := &http.Transport{
		Proxy: s.proxy, IdleConnTimeout: 5 * time.Second, MaxResponseHeaderBytes: 64 << 10,
		TLSHandshakeTimeout: requestTimeout, // a handshake outlives the request that began it
	}
	if transport.TLSClientConfig, err = newTLSConfig(address.Hostname(), o); err != nil {
		return nil, err
	}
	c := &client{
		server: s, base: strings.TrimRight(base, "/"), user: cmp.Or(parameters.Get("user.name"), o.User),
		http: &http.Client{
			Transport: transport, Timeout: requestTimeout,
			// A redirect could carry the ticket or the cookie elsewhere.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	if o.Keytab != "" {
		c.kerberos = &kerberos{keytab: o.Keytab, principal: o.Principal, conf: o.Krb5Conf}
		if _, err := c.kerberos.newClient(); err != nil {
			return nil, fmt.Errorf("%s: %w", o.origin("yarn-keytab"), err)
		}
	}
	return c, nil
}

// fetch gets a resource of the API and decodes it.
func fetch[T any](ctx context.Context, c *client, resource string, decode func([]byte) (T, error)) (result T, err error) {
	body, err := c.get(ctx, resource)
	if err == nil {
		if result, err = decode(body); err != nil {
			err = c.malformed(err)
		}
	}
	if err != nil {
		err = fmt.Errorf("GET %s%s%s: %w", c.base, c.server.api, resource, err)
	}
	return result, err
}

func (c *client) get(ctx context.Context, resource string) ([]byte, error) {
	response, err := c.send(ctx, resource, "")
	if err == nil && response.StatusCode == http.StatusUnauthorized && c.kerberos != nil {
		_ = response.Body.Close()
		c.cookie.Store(nil)
		var authorization string
		if authorization, err = c.kerberos.negotiate(ctx, response.Request.URL.Hostname()); err != nil {
			return nil, &failure{metric.Denied, err}
		}
		response, err = c.send(ctx, resource, authorization)
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		if response.StatusCode != http.StatusNotFound {
			c.cookie.Store(nil) // the server may no longer honour it
		}
		return nil, c.refusal(response)
	}
	for _, cookie := range response.Cookies() {
		if cookie.Name == authCookie && cookie.Value != "" && c.kerberos != nil {
			c.cookie.Store(cookie)
		}
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	if len(body) > maxReplyBytes {
		return nil, c.malformed(fmt.Errorf("it is larger than %d MiB", maxReplyBytes>>20))
	}
	return body, err
}

func (c *client) send(ctx context.Context, resource, authorization string) (*http.Response, error) {
	address := c.base + c.server.api + resource
	if c.kerberos == nil && c.user != "" {
		address += "?user.name=" + url.QueryEscape(c.user)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	} else if cookie := c.cookie.Load(); cookie != nil {
		request.AddCookie(cookie)
	}
	response, err := c.http.Do(request)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // the caller names the URL
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		err = fmt.Errorf("%w; set --yarn-ca-file", err)
	} else if errors.As(err, new(x509.HostnameError)) || errors.As(err, new(wrongNameError)) {
		err = fmt.Errorf("%w; put the certificate's name in %s", err, c.server.flag)
	}
	return response, err
}

// refusal words a status. It shows nothing that the server wrote, since an
// error page can echo the request's credentials.
func (c *client) refusal(response *http.Response) error {
	status, name := statusError(response.StatusCode), c.server.name
	var fix string
	switch {
	case status/100 == 3:
		return fmt.Errorf("%w: redirects are not followed; set %s to the %s that it leads to", status, c.server.flag, name)
	case status != http.StatusUnauthorized && status != http.StatusForbidden:
		return status
	case c.kerberos != nil:
		fix = "check the clocks, and that the " + name + "'s principal is HTTP/" + strings.ToLower(response.Request.URL.Hostname())
	case strings.HasPrefix(response.Header.Get("WWW-Authenticate"), "Negotiate"):
		fix = "the " + name + " wants Kerberos: set --yarn-keytab"
	default:
		fix = "set --yarn-user to a user that the " + name + " admits"
	}
	return &failure{metric.Denied, fmt.Errorf("%w; %s", status, fix)}
}

func (c *client) malformed(err error) error {
	return &failure{metric.Malformed, fmt.Errorf("the reply is not a %s's: %w", c.server.name, err)}
}
