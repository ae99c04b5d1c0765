package server

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
)

// maxPendingBytes bounds the handshakes and headers of all unfinished requests.
// Parsed, a header can take fifteen times its size.
const maxPendingBytes = 2 << 20

// A connLimiter is a listener that bounds the descriptors and the memory that
// clients hold. It never makes a new client wait, because the client may be a
// liveness probe. It closes the least used connection instead.
type connLimiter struct {
	net.Listener
	limit int

	mu sync.Mutex
	// Each open connection is in one of these lists, oldest first.
	silent  list.List // has sent nothing yet
	pending list.List // has an unfinished handshake or request, and no running handler
	serving list.List // has a running handler
	idle    list.List // has been answered, and is kept alive

	pendingBytes int
}

type limitedConn struct {
	net.Conn
	limiter  *connLimiter
	lastRead atomic.Int64 // bytes that are not counted yet

	// Guarded by the limiter's lock.
	state      *list.List // nil once it is closed
	place      *list.Element
	pastHeader bool // further bytes are a body, which the handler limits
	held       int  // its share of pendingBytes
	handlers   int  // HTTP/2 can run several
}

func (l *connLimiter) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	// EMFILE means that the open-file limit is below our own, unless too few are open to be the cause.
	const few = 16
	for errors.Is(err, syscall.EMFILE) && l.closeIfAbove(few) {
		conn, err = l.Listener.Accept()
	}
	if err != nil {
		return nil, err
	}
	l.closeIfAbove(l.limit - 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &limitedConn{Conn: conn, limiter: l}
	c.move(&l.silent)
	return c, nil
}

func (l *connLimiter) open() int {
	return l.silent.Len() + l.pending.Len() + l.serving.Len() + l.idle.Len()
}

// closeIfAbove closes the least used connection if more than so many are open. Its
// descriptor is free on return, so that a flood cannot outrun the closing.
func (l *connLimiter) closeIfAbove(count int) bool {
	l.mu.Lock()
	if l.open() <= count {
		l.mu.Unlock()
		return false
	}
	c := l.leastUsed()
	l.mu.Unlock()
	c.Close()
	return true
}

// leastUsed returns the oldest connection of the longest waiting list, so that a
// flood evicts its own connections. It picks a serving one only if none waits.
func (l *connLimiter) leastUsed() *limitedConn {
	from := slices.MaxFunc([]*list.List{&l.idle, &l.silent, &l.pending}, func(a, b *list.List) int { return a.Len() - b.Len() })
	if from.Len() == 0 {
		from = &l.serving
	}
	return from.Front().Value.(*limitedConn)
}

// move appends c to the list of a state. With nil, it only removes c from its list.
func (c *limitedConn) move(to *list.List) {
	if c.state != nil {
		c.state.Remove(c.place)
	}
	c.limiter.pendingBytes -= c.held
	if c.state, c.held = to, 0; to != nil {
		c.place = to.PushBack(c)
	}
}

// hold makes c pending and charges it n more bytes. It evicts the oldest pending
// connections until the total fits.
func (c *limitedConn) hold(n int) {
	l := c.limiter
	if c.state != &l.pending {
		c.move(&l.pending)
	}
	c.held += n
	for l.pendingBytes += n; l.pendingBytes > maxPendingBytes; {
		l.pending.Front().Value.(*limitedConn).evict()
	}
}

func (c *limitedConn) evict() {
	c.move(nil)
	go c.Conn.Close() // Close waits for a pending read or write
}

// update calls change under the lock, unless c is closed.
func (c *limitedConn) update(change func(*connLimiter)) {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	if c.state != nil {
		change(c.limiter)
	}
}

// Read charges the previous read's bytes only now, because a further read shows that
// the request is incomplete. So a burst of complete requests evicts nothing.
func (c *limitedConn) Read(p []byte) (int, error) {
	c.update(func(*connLimiter) {
		if n := c.lastRead.Swap(0); n > 0 && !c.pastHeader {
			c.hold(int(n))
		}
	})
	n, err := c.Conn.Read(p)
	c.lastRead.Store(int64(n))
	return n, err
}

func (c *limitedConn) Close() error {
	c.update(func(*connLimiter) { c.move(nil) })
	return c.Conn.Close()
}

// CloseWrite lets the server finish a refusal before it drops an unread body.
func (c *limitedConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *limitedConn) serve(next http.Handler, w http.ResponseWriter, r *http.Request) {
	c.update(func(l *connLimiter) {
		c.handlers, c.pastHeader = c.handlers+1, true
		c.move(&l.serving)
	})
	defer c.update(func(*connLimiter) {
		// The server keeps the header while it waits for any body that was not read.
		if c.handlers--; c.handlers == 0 {
			c.hold(headerBytes(r))
		}
	})
	next.ServeHTTP(w, r)
}

func (c *limitedConn) answered() {
	c.update(func(l *connLimiter) {
		if c.handlers == 0 {
			c.pastHeader = false
			c.lastRead.Store(0)
			c.move(&l.idle)
		}
	})
}

func headerBytes(r *http.Request) int {
	n := len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			n += len(name) + len(":\n") + len(value)
		}
	}
	return n
}

type connKey struct{}

// limitConnections returns the listener on which server must serve.
func limitConnections(server *http.Server, listener net.Listener, limit int) net.Listener {
	limited := func(conn net.Conn) *limitedConn {
		if secure, ok := conn.(*tls.Conn); ok {
			conn = secure.NetConn()
		}
		return conn.(*limitedConn)
	}
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, limited(conn))
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateIdle {
			limited(conn).answered()
		}
	}
	// Wrap the handler, because StateActive also covers a client that withholds its body.
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Context().Value(connKey{}).(*limitedConn).serve(next, w, r)
	})
	return &connLimiter{Listener: listener, limit: limit}
}
