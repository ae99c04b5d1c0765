package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"jiffymon/internal/task"
)

const (
	// MaxConnections keeps clients from taking the descriptors that sampling needs.
	MaxConnections = 256
	// shutdownGrace is how long requests in flight may delay the exit.
	shutdownGrace = 2 * time.Second
)

// A ServeFunc is [http.Server.Serve], or a replacement that adds TLS.
type ServeFunc func(*http.Server, net.Listener) error

// Start serves on listener until g stops. The server limits its connections, and
// the time to send a request and to read a response. A route with long responses
// sets its own write deadline.
func Start(g *task.Group, log *slog.Logger, listener net.Listener, connections int, handler http.Handler, serve ServeFunc) {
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
	g.GoErr(func(context.Context) error {
		if err := serve(server, listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
		}
		return nil
	})
	g.GoErr(func(ctx context.Context) error {
		<-ctx.Done()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close()
		}
		return nil
	})
}

// TLS returns a ServeFunc that fetches the certificate, and the authorities of
// client certificates, for each handshake. The authorities may be nil.
func TLS(certificate func() *tls.Certificate, authorities func() *x509.CertPool) ServeFunc {
	// HTTP/2 is not offered: it would cost more memory for each node's connection.
	renewed := &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		current := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*certificate()}}
		if authorities != nil {
			// Probes have no certificate, so the routes require one and the handshake does not.
			current.ClientAuth, current.ClientCAs = tls.VerifyClientCertIfGiven, authorities()
		}
		return current, nil
	}}
	return func(s *http.Server, l net.Listener) error { return s.Serve(tls.NewListener(l, renewed)) }
}
