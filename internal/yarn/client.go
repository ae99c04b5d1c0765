package yarn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"jiffymon/internal/credential"
	"jiffymon/internal/httpclient"
	"jiffymon/metric"
)

const (
	maxReplyBytes  = 8 << 20
	requestTimeout = 10 * time.Second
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

// A server is a kind of YARN daemon.
type server struct {
	name, api string
	flag      string // that gives its URL
	proxy     bool
}

var (
	nodeManager     = server{"NodeManager", "/ws/v1/node/", "--yarn-url", false} // it is on this machine
	resourceManager = server{"ResourceManager", "/ws/v1/cluster/", "--yarn-rm-url", true}
)

// A Client makes requests of one NodeManager or ResourceManager.
type Client struct {
	HTTP *httpclient.Client

	server   server
	base     string                      // the URL without its query
	query    url.Values                  // sent with every request
	secrets  *url.URL                    // has the part of that query that errors must not show
	kerberos *kerberos                   // nil under simple authentication
	cookie   atomic.Pointer[http.Cookie] // by which Hadoop remembers a login
}

// NewResourceManager returns a client of the ResourceManager at a web address.
// Of the options it uses only the credentials, Origin and Logger.
func NewResourceManager(base string, o Options) (*Client, error) {
	return newClient(resourceManager, base, &o)
}

// newClient prefers a user.name in the query of base to Options.User.
func newClient(s server, base string, o *Options) (*Client, error) {
	address, err := url.Parse(base)
	if err != nil {
		return nil, fmt.Errorf("%s is no URL", s.flag)
	}
	secure, err := newTLSConfig(address.Hostname(), s.flag, o)
	if err != nil {
		return nil, err
	}
	c := &Client{
		HTTP:   httpclient.New(httpclient.Options{Timeout: requestTimeout, Proxy: s.proxy, TLS: secure, IdleConnTimeout: 5 * time.Second}),
		server: s, base: address.Scheme + "://" + address.Host + strings.TrimRight(address.EscapedPath(), "/"), query: address.Query(),
	}
	user := cmp.Or(c.query.Get("user.name"), o.User)
	c.query.Del("user.name")
	c.secrets = &url.URL{RawQuery: c.query.Encode()}
	if o.Keytab != "" {
		c.kerberos = &kerberos{keytab: o.Keytab, principal: o.Principal, conf: o.Krb5Conf, service: "HTTP/" + strings.ToLower(address.Hostname())}
		if _, err := c.kerberos.newClient(); err != nil {
			return nil, fmt.Errorf("%s: %w", o.Origin("yarn-keytab"), err)
		}
	} else if user != "" {
		c.query.Set("user.name", user)
	}
	return c, nil
}

// fetch gets a resource of the API and decodes it.
func fetch[T any](ctx context.Context, c *Client, resource string, decode func([]byte) (T, error)) (result T, err error) {
	err = c.Get(ctx, resource, nil, func(reply io.Reader) error {
		body, err := httpclient.ReadBody(reply, maxReplyBytes)
		if err == nil {
			result, err = decode(body)
		} else if !errors.Is(err, httpclient.ErrTooLarge) {
			return err
		}
		if err != nil {
			return &failure{metric.Malformed, fmt.Errorf("the reply is not a %s's: %w", c.server.name, err)}
		}
		return nil
	})
	return result, err
}

// Get requests a resource of the API, such as "apps", and passes the body of a
// 200 to read, which must bound how much it reads.
func (c *Client) Get(ctx context.Context, resource string, parameters url.Values, read func(io.Reader) error) error {
	address, query := c.base+c.server.api+resource, maps.Clone(c.query)
	maps.Copy(query, parameters)
	if err := c.get(ctx, strings.TrimSuffix(address+"?"+query.Encode(), "?"), read); err != nil {
		return fmt.Errorf("GET %s: %w", address, credential.Redact(err, c.secrets))
	}
	return nil
}

func (c *Client) get(ctx context.Context, address string, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "application/json")
	login := request.Clone(ctx)
	if cookie := c.cookie.Load(); cookie != nil {
		request.AddCookie(cookie)
	}
	response, err := c.HTTP.Do(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized && c.kerberos != nil {
		_ = response.Body.Close()
		c.cookie.Store(nil)
		if err := c.kerberos.negotiate(login); err != nil {
			return &failure{metric.Denied, fmt.Errorf("get a Kerberos ticket for %s: %w", c.kerberos.service, err)}
		}
		response, err = c.HTTP.Do(login)
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		if response.StatusCode != http.StatusNotFound {
			c.cookie.Store(nil) // the server may no longer honour it
		}
		return c.refusal(response)
	}
	for _, cookie := range response.Cookies() {
		if cookie.Name == "hadoop.auth" && cookie.Value != "" && c.kerberos != nil {
			c.cookie.Store(cookie)
		}
	}
	return read(response.Body)
}

// refusal turns a status into an error with a fix. It shows nothing that the server wrote, since an
// error page can echo the request's credentials.
func (c *Client) refusal(response *http.Response) error {
	status, name := statusError(response.StatusCode), c.server.name
	var fix string
	switch {
	case status/100 == 3:
		return fmt.Errorf("%w: redirects are not followed; set %s to the %s that it leads to", status, c.server.flag, name)
	case status != http.StatusUnauthorized && status != http.StatusForbidden:
		return status
	case c.kerberos != nil:
		fix = "check the clocks, and that the " + name + "'s principal is " + c.kerberos.service
	case strings.HasPrefix(response.Header.Get("WWW-Authenticate"), "Negotiate"):
		fix = "the " + name + " wants Kerberos: set --yarn-keytab"
	default:
		fix = "set --yarn-user to a user that the " + name + " admits"
	}
	return &failure{metric.Denied, fmt.Errorf("%w; %s", status, fix)}
}
