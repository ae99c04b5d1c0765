package main

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

// maxPendingBytes bounds what clients have sent of handshakes and headers that
// they have not finished. Parsed, a header can take fifteen times its size.
const maxPendingBytes = 2 << 20

// A connLimiter is a listener that bounds the descriptors and the memory that
// clients hold. It never makes a new client wait, since that may be a liveness
// probe. It closes the connection that is least in use instead.
type connLimiter struct {
	net.Listener
	limit int

	mu sync.Mutex
	// Each open connection is in one of these, the earliest to get there first.
	silent  list.List // it has sent nothing yet
	pending list.List // it has sent part of a handshake or a request
	serving list.List // a handler runs
	idle    list.List // it has been answered, and is kept alive

	pendingBytes int
}

type limitedConn struct {
	net.Conn
	limiter  *connLimiter
	lastRead atomic.Int64 // bytes that are not counted yet

	// Guarded by the limiter's lock.
	state    *list.List // nil once it is closed
	place    *list.Element
	received int // bytes, while it is pending
	handlers int // HTTP/2 can run several
}

func (l *connLimiter) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	var evicted *limitedConn
	if l.silent.Len()+l.pending.Len()+l.serving.Len()+l.idle.Len() >= l.limit {
		evicted = l.leastUsed()
	}
	c := &limitedConn{Conn: conn, limiter: l}
	c.move(&l.silent)
	l.mu.Unlock()
	if evicted != nil {
		evicted.Close()
	}
	return c, nil
}

// leastUsed returns the earliest of the commonest kind of waiting connection, so
// that a flood displaces its own kind. Only if none waits is an answer cut short.
func (l *connLimiter) leastUsed() *limitedConn {
	from := &l.idle
	for _, waiting := range []*list.List{&l.silent, &l.pending} {
		if waiting.Len() > from.Len() {
			from = waiting
		}
	}
	if from.Len() == 0 {
		from = &l.serving
	}
	return from.Front().Value.(*limitedConn)
}

// move puts c last in a state, or with nil in none.
func (c *limitedConn) move(to *list.List) {
	if c.state != nil {
		c.state.Remove(c.place)
	}
	c.limiter.pendingBytes -= c.received
	if c.state, c.received = to, 0; to != nil {
		c.place = to.PushBack(c)
	}
}

// Read counts bytes once the server asks for more, which shows that they were not
// a whole request. So a burst of whole requests displaces nothing.
func (c *limitedConn) Read(p []byte) (int, error) {
	for _, evicted := range c.count() {
		evicted.Close()
	}
	n, err := c.Conn.Read(p)
	c.lastRead.Store(int64(n))
	return n, err
}

// count returns the connections that must make room for the last read. What a
// handler reads is its own to limit.
func (c *limitedConn) count() (evicted []*limitedConn) {
	l := c.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	n := int(c.lastRead.Swap(0))
	if n == 0 || c.state == nil || c.state == &l.serving {
		return nil
	}
	if c.state != &l.pending {
		c.move(&l.pending)
	}
	c.received += n
	for l.pendingBytes += n; l.pendingBytes > maxPendingBytes; {
		earliest := l.pending.Front().Value.(*limitedConn)
		earliest.move(nil)
		evicted = append(evicted, earliest)
	}
	return evicted
}

func (c *limitedConn) Close() error {
	c.limiter.mu.Lock()
	c.move(nil)
	c.limiter.mu.Unlock()
	return c.Conn.Close()
}

// CloseWrite lets the server finish a refusal before it drops an unread body.
func (c *limitedConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *limitedConn) addHandlers(n int) {
	l := c.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	c.lastRead.Store(0)
	switch c.handlers += n; {
	case c.state == nil:
	case c.handlers > 0:
		c.move(&l.serving)
	default:
		c.move(&l.idle)
	}
}

type connKey struct{}

// limitConnections returns the listener on which server must serve.
func limitConnections(server *http.Server, listener net.Listener, limit int) net.Listener {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if secure, ok := conn.(*tls.Conn); ok {
			conn = secure.NetConn()
		}
		return context.WithValue(ctx, connKey{}, conn)
	}
	// Not ConnState, for which a client that withholds a body is still active.
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connKey{}).(*limitedConn)
		c.addHandlers(1)
		defer c.addHandlers(-1)
		next.ServeHTTP(w, r)
	})
	return &connLimiter{Listener: listener, limit: limit}
}
