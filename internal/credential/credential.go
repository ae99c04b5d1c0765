// Package credential reads token and certificate files, reloads them when they
// are renewed, and checks the tokens of incoming requests. Its errors never quote
// a file's contents, and [Redact] removes secrets from other errors.
package credential

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxAge is how long a reading is used before its file is read again.
	maxAge = time.Second

	maxTokenFileBytes = 16 << 10
	maxCAFileBytes    = 8 << 20
)

// A File holds the latest good reading of a credential. It is safe for
// concurrent use.
type File[T any] struct {
	read    func() (T, error)
	logger  *slog.Logger
	current atomic.Pointer[T]

	reading sync.Mutex // guards the fields below
	readAt  time.Time
	failing bool
}

func open[T any](logger *slog.Logger, read func() (T, error)) (*File[T], error) {
	value, err := read()
	if err != nil {
		return nil, err
	}
	f := &File[T]{read: read, logger: cmp.Or(logger, slog.New(slog.DiscardHandler)), readAt: time.Now()}
	f.current.Store(&value)
	return f, nil
}

// Get returns the credential as it was at most a second ago. While the file is
// unusable, as it can be during a renewal, Get returns the last good value.
// A nil File has the zero value.
func (f *File[T]) Get() (value T) {
	if f == nil {
		return value
	}
	if !f.reading.TryLock() { // a slow read delays only one caller
		return *f.current.Load()
	}
	defer f.reading.Unlock()
	if time.Since(f.readAt) >= maxAge {
		next, err := f.read()
		if err == nil {
			f.current.Store(&next)
		} else if !f.failing {
			f.logger.Warn("keeping the last good credential", "error", err)
		}
		f.readAt, f.failing = time.Now(), err != nil
	}
	return *f.current.Load()
}

// Tokens opens a file of bearer tokens, one to a line. There is at least one.
// A line that begins with # is a comment.
func Tokens(path string, logger *slog.Logger) (*File[[]string], error) {
	return open(logger, func() ([]string, error) {
		text, err := readPrefix(path, maxTokenFileBytes+1)
		if err != nil {
			return nil, err
		}
		tokens, err := parseTokens(string(text))
		if err != nil {
			return nil, fmt.Errorf("%s %w", path, err)
		}
		return tokens, nil
	})
}

// ErrNoCertificate follows the name of a CA file that is not PEM.
var ErrNoCertificate = errors.New("holds no PEM certificate")

// Authorities opens a file of PEM certificates to trust. For an empty path it
// returns a nil File, whose nil pool stands for the system's authorities.
func Authorities(path string, logger *slog.Logger) (*File[*x509.CertPool], error) {
	if path == "" {
		return nil, nil
	}
	return open(logger, func() (*x509.CertPool, error) {
		text, err := readPrefix(path, maxCAFileBytes+1)
		if err != nil {
			return nil, err
		}
		if len(text) > maxCAFileBytes {
			return nil, fmt.Errorf("%s is larger than %d MiB", path, maxCAFileBytes>>20)
		}
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s %w", path, ErrNoCertificate)
		}
		return pool, nil
	})
}

// KeyPair opens a PEM certificate and its key.
func KeyPair(certPath, keyPath string, logger *slog.Logger) (*File[*tls.Certificate], error) {
	return open(logger, func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(certPath, keyPath)
		if err != nil {
			return nil, fmt.Errorf("%s with the key %s: %w", certPath, keyPath, err)
		}
		return &pair, nil
	})
}

// ClientTLS returns a client's configuration. It trusts the authorities as they
// are now, and presents the latest pair at each handshake. Either may be nil.
func ClientTLS(roots *File[*x509.CertPool], pair *File[*tls.Certificate]) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots.Get()}
	if pair != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.Get(), nil }
	}
	return config
}

// readPrefix reads the first n bytes of a file.
func readPrefix(path string, n int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, n))
}

// parseTokens words its errors to follow the name of the file.
func parseTokens(text string) ([]string, error) {
	if len(text) > maxTokenFileBytes {
		return nil, fmt.Errorf("is larger than %d KiB", maxTokenFileBytes>>10)
	}
	var tokens []string
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		token := strings.TrimSpace(line)
		if strings.HasPrefix(token, "#") {
			continue
		}
		if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return nil, fmt.Errorf("has on line %d what is not a token: want printable ASCII with no spaces, and not UTF-16", i+1)
		}
		if token != "" {
			tokens = append(tokens, token)
		}
	}
	if len(tokens) == 0 {
		return nil, errors.New("holds no token")
	}
	return tokens, nil
}
