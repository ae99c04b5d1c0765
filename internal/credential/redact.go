package credential

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Hidden replaces a secret in a message.
const Hidden = "(hidden)"

// MinWord is the shortest word that is hidden merely because it might be a secret.
// Shorter words are too likely to be part of an ordinary message.
const MinWord = 8

// Redact removes secrets that a server may have echoed from the error of a
// request: the given ones, and the password and query values of the URL.
func Redact(err error, target *url.URL, secrets ...string) error {
	if err == nil {
		return nil
	}
	shown := map[string]string{}
	hide := func(prefix, secret string) {
		if secret == "" {
			return
		}
		quoted := strconv.Quote(secret) // as net/http cites a malformed reply
		for _, form := range []string{secret, url.QueryEscape(secret), quoted[1 : len(quoted)-1]} {
			shown[prefix+form] = prefix + Hidden
		}
	}
	for _, secret := range secrets {
		hide("", secret)
	}
	password, _ := target.User.Password()
	if target.User != nil {
		hide("", base64.StdEncoding.EncodeToString([]byte(target.User.Username()+":"+password)))
	}
	words := []string{password}
	for pair := range strings.SplitSeq(target.RawQuery, "&") {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			value = key
		}
		decoded, _ := url.QueryUnescape(value) // if it fails, the raw form is the only one
		hide(key+"=", value)
		hide(key+"=", decoded)
		words = append(append(words, value), strings.Fields(decoded)...)
	}
	for _, word := range words {
		if len(word) >= MinWord {
			hide("", word)
		}
	}
	// The longest first, since one secret may begin with another.
	var pairs []string
	for _, form := range slices.SortedFunc(maps.Keys(shown), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, form, shown[form])
	}
	return &redactedError{strings.NewReplacer(pairs...).Replace(err.Error()), err}
}

type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.cause }
