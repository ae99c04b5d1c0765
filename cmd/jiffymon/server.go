package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// shutdownGrace is how long requests in flight may delay the exit.
const shutdownGrace = 2 * time.Second

// A serveFunc is [http.Server.Serve], or a replacement that adds TLS.
type serveFunc func(*http.Server, net.Listener) error

// serveHTTP serves on listener until g stops. The server bounds its connections,
// and how long a client may take to ask and to read. A route with long answers
// sets its own write deadline.
func serveHTTP(g *group, log *slog.Logger, listener net.Listener, connections int, handler http.Handler, serve serveFunc) {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 8, MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: 64 << 10},
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	listener = limitConnections(server, listener, connections)
	g.run(func(context.Context) error {
		if err := serve(server, listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
		}
		return nil
	})
	g.run(func(ctx context.Context) error {
		<-ctx.Done()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close()
		}
		return nil
	})
}
