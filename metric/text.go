package metric

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxText is the longest string, in bytes, that Clean returns.
	maxText = 1024
	escape  = string(utf8.RuneError)
)

// Clean makes a string from outside, such as a process or cgroup name, safe
// for JSON, Prometheus, protobuf and terminals. Ordinary text is unchanged.
// Each byte that is not part of a graphic UTF-8 character becomes U+FFFD and
// two hex digits, and a result over 1,024 bytes is cut and ends in a digest.
//
// Different strings stay different, which is why U+FFFD is itself escaped.
// So clean a string once, where it enters; see [Printable] for one that may
// have been cleaned already.
func Clean(s string) string {
	if Printable(s) && !strings.Contains(s, escape) {
		return s
	}
	var b strings.Builder
	for rest := s; rest != "" && b.Len() <= maxText; {
		r, size := utf8.DecodeRuneInString(rest)
		if r != utf8.RuneError && unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			for _, c := range []byte(rest[:size]) {
				fmt.Fprintf(&b, "%s%02x", escape, c)
			}
		}
		rest = rest[size:]
	}
	if b.Len() <= maxText {
		return b.String()
	}
	digest := sha256.Sum256([]byte(s))
	suffix := fmt.Sprintf("%s~%x", escape, digest[:16])
	return strings.ToValidUTF8(b.String()[:maxText-len(suffix)], "") + suffix
}

// Printable reports whether s is as safe as a result of [Clean].
func Printable(s string) bool { return len(s) <= maxText && graphic(s) }

func graphic(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) })
}
