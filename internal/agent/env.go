package agent

import (
	"context"
	"crypto/tls"
	"log/slog"

	"jiffymon/internal/config"
	"jiffymon/internal/credential"
	"jiffymon/internal/task"
)

// Env is what every command needs beside its own settings.
type Env struct {
	// Settings knows where each setting came from, for error messages.
	*config.Settings
	Log     *slog.Logger
	Version string
}

// serve runs the tasks that start adds, until ctx ends or one of them fails.
func (e *Env) serve(ctx context.Context, start func(context.Context, *task.Group) error) error {
	return task.Run(ctx, func(ctx context.Context, g *task.Group) error {
		if err := start(ctx, g); err != nil {
			return err
		}
		<-ctx.Done()
		e.Log.Info("stopping")
		return nil
	})
}

// Tokens opens the token file that a setting names. It returns nil if there is
// no file, and otherwise a function that returns the file's current tokens.
func (e *Env) Tokens(setting, file string) (func() []string, error) {
	if file == "" {
		return nil, nil
	}
	tokens, err := credential.Tokens(file, e.Log)
	if err != nil {
		return nil, e.Invalid(setting, "%w", err)
	}
	return tokens.Get, nil
}

// TLSFiles holds the settings PREFIX-ca-file, PREFIX-cert-file and PREFIX-key-file.
type TLSFiles struct{ CAFile, CertFile, KeyFile string }

// keyPair opens a certificate and its key. It returns nil if neither is set.
func (e *Env) keyPair(prefix string, files TLSFiles) (*credential.File[*tls.Certificate], error) {
	cert, key := prefix+"-cert-file", prefix+"-key-file"
	switch {
	case files.CertFile == "" && files.KeyFile == "":
		return nil, nil
	case files.KeyFile == "":
		return nil, e.Invalid(cert, "it needs --%s", key)
	case files.CertFile == "":
		return nil, e.Invalid(key, "it needs --%s", cert)
	}
	pair, err := credential.KeyPair(files.CertFile, files.KeyFile, e.Log)
	if err != nil {
		return nil, e.Invalid(cert, "%w", err)
	}
	return pair, nil
}

// ClientTLS opens a client's certificate files. The function that it returns
// builds a configuration from their current contents.
func (e *Env) ClientTLS(prefix string, files TLSFiles) (func() *tls.Config, error) {
	pair, err := e.keyPair(prefix, files)
	if err != nil {
		return nil, err
	}
	roots, err := credential.Authorities(files.CAFile, e.Log)
	if err != nil {
		return nil, e.Invalid(prefix+"-ca-file", "%w", err)
	}
	return func() *tls.Config { return credential.ClientTLS(roots, pair) }, nil
}
