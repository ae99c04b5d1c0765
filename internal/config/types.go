package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"jiffymon/metric"
)

const maxValueBytes = 4096

// A Type says which texts a setting accepts and what they mean.
type Type[T any] struct {
	Name    string   // the placeholder in --help, such as "duration"
	Accepts string   // completes "want ...", in errors and in the reference
	Choices []string // offered by shell completion
	// Parse returns the value of a text. With an error the value means nothing. The
	// error, unless it is [ErrRefused], is shown as the cause and must not repeat the text.
	Parse func(string) (T, error)
	// Format is the inverse of Parse, but leaves out secrets. It defaults to [fmt.Sprint].
	Format func(T) string
	// Redact, if set, removes secrets from a refused text before it is shown.
	Redact func(string) string
}

// ErrRefused is the error of a [Type]'s Parse when Accepts is explanation enough.
var ErrRefused = errors.New("refused")

func refuseIf(bad bool) error {
	if bad {
		return ErrRefused
	}
	return nil
}

// OrEmpty returns a Type that also accepts the empty text, as the zero T. It
// lets a flag or variable switch off what a default or the file switched on.
func (t Type[T]) OrEmpty() Type[T] {
	parse := t.Parse
	t.Parse = func(s string) (zero T, err error) {
		if s == "" {
			return zero, nil
		}
		return parse(s)
	}
	return t
}

// parse is Parse with the error that the user sees.
func (t Type[T]) parse(s string) (v T, err error) {
	if len(s) > maxValueBytes {
		err = fmt.Errorf("want at most %d bytes", maxValueBytes)
	} else if v, err = t.Parse(s); err == nil {
		return v, nil
	} else if errors.Is(err, ErrRefused) {
		err = errors.New("want " + t.Accepts)
	} else {
		err = fmt.Errorf("%w; want %s", err, t.Accepts)
	}
	if t.Redact != nil {
		s = t.Redact(s)
	}
	return v, fmt.Errorf("invalid value %s: %w", quote(s), err)
}

func (t Type[T]) format(v T) string {
	if t.Format == nil {
		return fmt.Sprint(v)
	}
	return t.Format(v)
}

// Bool accepts true and false in the spellings of YAML. As a flag it needs no value.
func Bool() Type[bool] {
	spellings := map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}
	return Type[bool]{Name: "bool", Accepts: "true or false", Parse: func(s string) (bool, error) {
		value, known := spellings[strings.ToLower(strings.TrimSpace(s))]
		return value, refuseIf(!known)
	}}
}

// between returns the Type of a quantity from low to high.
func between[T cmp.Ordered](name, what string, low, high T, parse func(string) (T, error), format func(T) string) Type[T] {
	accepts := what + " from " + format(low) + " to " + format(high)
	return Type[T]{Name: name, Accepts: accepts, Format: format, Parse: func(s string) (T, error) {
		v, err := parse(strings.TrimSpace(s))
		return v, refuseIf(err != nil || cmp.Less(v, low) || v > high) // Less puts NaN first
	}}
}

// Int accepts a decimal integer from low to high. Leading zeros do not make it octal.
func Int(low, high int) Type[int] {
	return between("int", "a whole number", low, high, strconv.Atoi, strconv.Itoa)
}

// Float accepts a number from low to high.
func Float(low, high float64) Type[float64] {
	return between("number", "a number", low, high,
		func(s string) (float64, error) { return strconv.ParseFloat(s, 64) },
		func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) })
}

const day = 24 * time.Hour

// Duration accepts a duration from low to high, in Go's form or in days
// ("30d"). Only 0 needs no unit: Hadoop's 3000 must not become 3 µs.
func Duration(low, high time.Duration) Type[time.Duration] {
	parse := func(s string) (time.Duration, error) {
		if days, ok := strings.CutSuffix(s, "d"); ok && strings.Trim(days, "0123456789.") == "" {
			if d, err := time.ParseDuration(days + "h"); d <= high/24 {
				return d * 24, err
			}
		}
		return time.ParseDuration(s)
	}
	return between("duration", "a duration with a unit (ms, s, m, h, d)", low, high, parse, formatDuration)
}

func formatDuration(d time.Duration) string {
	for i, unit := range []time.Duration{day, time.Hour, time.Minute} {
		if d != 0 && d%unit == 0 {
			return fmt.Sprintf("%d%c", d/unit, "dhm"[i])
		}
	}
	return d.String()
}

// Size accepts a number of bytes from low to high, with a binary unit as in
// "64MiB" or Kubernetes' "64Mi". "64MB" is refused: it has two meanings.
func Size(low, high int64) Type[int64] {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	format := func(n int64) string {
		unit := 0
		for ; n != 0 && n%1024 == 0 && unit < len(units)-1; unit++ {
			n /= 1024
		}
		return strconv.FormatInt(n, 10) + units[unit]
	}
	parse := func(s string) (int64, error) {
		if strings.HasSuffix(s, "i") {
			s += "B"
		}
		for i, unit := range units {
			digits, ok := strings.CutSuffix(s, unit)
			if n, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 64); ok && err == nil && n >= 0 && n <= high>>(10*i) {
				return n << (10 * i), nil
			}
		}
		return 0, ErrRefused
	}
	return between("size", "a whole number with a unit (B, KiB, MiB, GiB, TiB)", low, high, parse, format)
}

// Enum accepts one of choices, in any letter case.
func Enum[T ~string](choices ...T) Type[T] {
	var names []string
	byLowerCase := map[string]T{}
	for _, c := range choices {
		names, byLowerCase[strings.ToLower(string(c))] = append(names, string(c)), c
	}
	return Type[T]{Name: "string", Accepts: "one of " + strings.Join(names, ", "), Choices: names, Parse: func(s string) (T, error) {
		choice, known := byLowerCase[strings.ToLower(strings.TrimSpace(s))]
		return choice, refuseIf(!known)
	}}
}

// Text accepts a line of printable text that is not empty.
func Text() Type[string] {
	return Type[string]{Name: "string", Accepts: "printable text of 1 to 1024 bytes", Parse: func(s string) (string, error) {
		s = strings.TrimSpace(s)
		return s, refuseIf(s == "" || !metric.Printable(s))
	}}
}

// Path accepts a path that need not exist yet.
func Path() Type[string] {
	return Type[string]{Name: "path", Accepts: "a path", Parse: func(s string) (string, error) {
		return s, refuseIf(s == "" || strings.ContainsAny(s, "\x00\r\n"))
	}}
}

// Dir accepts the path of a directory that exists.
func Dir() Type[string] { return existing("dir", "a directory that exists", true) }

// File accepts the path of a file that exists.
func File() Type[string] { return existing("file", "a file that exists", false) }

func existing(name, accepts string, dir bool) Type[string] {
	return Type[string]{Name: name, Accepts: accepts, Parse: func(s string) (string, error) {
		info, err := os.Stat(s)
		if err != nil {
			return "", withoutPath(err)
		}
		return s, refuseIf(info.IsDir() != dir)
	}}
}

// withoutPath strips the operation and path from an error of package os.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// URL accepts an absolute http or https URL. It refuses a user or password,
// since other users can see a command line. The query is never shown.
func URL() Type[string] {
	return Type[string]{Name: "url", Accepts: "an http:// or https:// URL", Format: redactURL, Redact: redactURL, Parse: func(s string) (string, error) {
		s = strings.TrimSpace(s)
		u, err := url.Parse(s)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || !validAddress(u.Hostname(), cmp.Or(u.Port(), "80")) {
			return "", ErrRefused
		}
		if u.User != nil {
			return "", errors.New("credentials do not belong in a URL")
		}
		return s, nil
	}}
}

// redactURL works on text, because a URL that does not parse has secrets too.
func redactURL(s string) string {
	if at := strings.LastIndex(s, "@"); at >= 0 {
		start := 0
		if i := strings.Index(s[:at], "://"); i >= 0 {
			start = i + len("://")
		}
		if strings.ContainsAny(s[:at], "?#") { // the rest may be a query
			return s[:start] + "xxxxx"
		}
		s = s[:start] + "xxxxx" + s[at:]
	}
	if i := strings.IndexAny(s, "?#"); i >= 0 {
		s = s[:i+1] + "xxxxx"
	}
	return s
}

// Listen accepts a TCP address to listen on. Port 0 asks for any free port.
func Listen() Type[string] {
	return Type[string]{Name: "address", Accepts: "HOST:PORT, [IPV6]:PORT, or :PORT for every interface", Parse: func(s string) (string, error) {
		s = strings.TrimSpace(s)
		host, port, err := net.SplitHostPort(s)
		return s, refuseIf(err != nil || !validAddress(cmp.Or(host, "::"), port))
	}}
}

var hostName = regexp.MustCompile(`^[\pL\pN_.-]+$`)

func validAddress(host, port string) bool {
	_, notIP := netip.ParseAddr(host)
	_, badPort := strconv.ParseUint(port, 10, 16)
	return (notIP == nil || hostName.MatchString(host)) && badPort == nil
}

// A NamedPID is a process that the operator has given a name.
type NamedPID struct {
	Name string // as typed, not cleaned
	PID  int
}

// PID accepts NAME=PID.
func PID() Type[NamedPID] {
	const pidMaxLimit = 1 << 22 // the kernel's PID_MAX_LIMIT
	return Type[NamedPID]{
		Name: "name=pid", Accepts: fmt.Sprintf("NAME=PID, with a pid from 1 to %d", pidMaxLimit),
		Format: func(p NamedPID) string { return p.Name + "=" + strconv.Itoa(p.PID) },
		Parse: func(s string) (NamedPID, error) {
			i := strings.LastIndex(s, "=")
			name := strings.TrimSpace(s[:max(i, 0)])
			pid, err := Int(1, pidMaxLimit).Parse(s[i+1:])
			return NamedPID{name, pid}, refuseIf(name == "" || err != nil)
		},
	}
}
