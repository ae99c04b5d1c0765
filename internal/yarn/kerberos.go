package yarn

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"

	krb5 "github.com/jcmturner/gokrb5/v8/client"
	krb5conf "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/spnego"
)

// kerberos makes SPNEGO tokens. Hadoop answers one with a cookie that lasts
// ten hours, so no ticket is kept: each token takes a new login, from the files
// as they are then. That also picks up a keytab that was replaced.
type kerberos struct {
	keytab, principal, conf string
	service                 string // the server's principal
}

// newClient reads the files, and does not yet talk to the KDC.
func (k *kerberos) newClient() (*krb5.Client, error) {
	data, err := readAtMost(k.keytab, 1<<20)
	if err != nil {
		return nil, err
	}
	keys := keytab.New()
	// The parser's errors quote the file, keys and all.
	if guarded(func() error { return keys.Unmarshal(data) }) != nil || len(keys.Entries) == 0 {
		return nil, fmt.Errorf("%s is not a keytab, or is empty", k.keytab)
	}
	conf, err := readKrb5Conf(k.conf)
	if err != nil {
		return nil, fmt.Errorf("read %s (--yarn-krb5-conf): %w", k.conf, err)
	}

	host, _ := os.Hostname()
	name, realm, _ := strings.Cut(strings.Replace(k.principal, "/_HOST", "/"+strings.ToLower(host), 1), "@")
	for _, entry := range keys.Entries {
		p := entry.Principal
		if has := strings.Join(p.Components, "/"); (name == "" || name == has) && (realm == "" || realm == p.Realm) {
			// Active Directory does not answer a request for FAST as the library expects.
			return krb5.NewWithKeytab(has, p.Realm, keys, conf, krb5.DisablePAFXFAST(true)), nil
		}
	}
	return nil, fmt.Errorf("%s has no key for %q (--yarn-principal); its first is for %q", k.keytab, k.principal, keys.Entries[0].Principal)
}

// unneeded matches two settings that are common and valid, that the library
// cannot parse, and that have no bearing on a login.
var unneeded = regexp.MustCompile(`dns_canonicalize_hostname\s*=.*|auth_to_local_names\s*=\s*\{[^}]*\}`)

func readKrb5Conf(path string) (conf *krb5conf.Config, err error) {
	text, err := readAtMost(path, 1<<20)
	if err != nil {
		return nil, err
	}
	err = guarded(func() (err error) {
		conf, err = krb5conf.NewFromString(unneeded.ReplaceAllString(string(text), ""))
		return err
	})
	if _, harmless := errors.AsType[krb5conf.UnsupportedDirective](err); harmless {
		return conf, nil
	}
	return conf, err
}

// guarded keeps the library, whose parsers index past the end of some input,
// from ending the agent.
func guarded(call func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the Kerberos library cannot parse it")
		}
	}()
	return call()
}

// negotiate sets a request's Authorization header. After an error the request must not be used.
func (k *kerberos) negotiate(request *http.Request) error {
	// The library has timeouts of its own, but takes no context.
	done := make(chan error, 1)
	go func() {
		done <- guarded(func() error {
			client, err := k.newClient()
			if err != nil {
				return err
			}
			defer client.Destroy()
			return spnego.SetSPNEGOHeader(client, request, k.service)
		})
	}()
	select {
	case <-request.Context().Done():
		return request.Context().Err()
	case err := <-done:
		return err
	}
}
