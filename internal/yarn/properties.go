package yarn

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	maxSubstitutions = 20 // as in Hadoop
	maxValueBytes    = 1 << 20
)

// A definition is one <property> of a file, or one of Hadoop's defaults.
type definition struct{ value, origin string }

// properties is a Hadoop configuration. A getter that fails returns the zero
// value and keeps the first error in err, so that many calls need one check.
type properties struct {
	defined map[string]definition
	// system stands in for the system properties of the NodeManager's JVM and,
	// under env.NAME, for its environment.
	system map[string]string
	err    error
}

// trim is Java's String.trim.
func trim(s string) string { return strings.TrimFunc(s, func(r rune) bool { return r <= ' ' }) }

func (p *properties) origin(name string) string { return p.defined[name].origin }

// refuse records that a property's value cannot be used.
func (p *properties) refuse(name, format string, args ...any) {
	d := p.defined[name]
	p.err = cmp.Or(p.err, fmt.Errorf("%s: %s: invalid value %.200q: %s", d.origin, name, d.value, fmt.Sprintf(format, args...)))
}

var variable = regexp.MustCompile(`\$\{([^}$ ]+)\}`)

// text returns a property's value, expanded and trimmed. Hadoop leaves an
// unknown variable in place. Here it is an error, because the NodeManager may
// know the variable, and would then use a different value.
func (p *properties) text(name string) string {
	value := p.defined[name].value
	for range maxSubstitutions {
		at := variable.FindStringSubmatchIndex(value)
		if at == nil {
			return trim(value)
		}
		reference := value[at[2]:at[3]]
		replacement, known := p.lookUp(reference)
		if !known {
			p.refuse(name, "the variable %.200q is not set here; give the NodeManager's value with --yarn-define NAME=VALUE", reference)
			return ""
		}
		if value = value[:at[0]] + replacement + value[at[1]:]; len(value) > maxValueBytes {
			p.refuse(name, "it expands to more than %d MiB", maxValueBytes>>20)
			return ""
		}
	}
	p.refuse(name, "its variables loop, or need %d substitutions or more", maxSubstitutions)
	return ""
}

// lookUp resolves NAME, env.NAME, env.NAME-IF_UNSET or env.NAME:-IF_UNSET_OR_EMPTY.
func (p *properties) lookUp(reference string) (value string, known bool) {
	if name, fallback, found := strings.Cut(reference, "-"); found && strings.HasPrefix(name, "env.") {
		name, alsoIfEmpty := strings.CutSuffix(name, ":")
		if value, known = p.system[name]; !known || alsoIfEmpty && value == "" {
			return fallback, true
		}
	} else if value, known = p.system[reference]; !known {
		d, defined := p.defined[reference]
		return d.value, defined
	}
	return value, true
}

// integer reads decimal or hex, as Hadoop does. Leading zeros do not mean octal.
func (p *properties) integer(name string) int {
	text, base := strings.ToLower(p.text(name)), 10
	if strings.HasPrefix(strings.TrimPrefix(text, "-"), "0x") {
		text, base = strings.Replace(text, "0x", "", 1), 16
	}
	if n, err := strconv.ParseInt(text, base, 32); err == nil {
		return int(n)
	}
	p.refuse(name, "want a whole number, in decimal or as 0x hex, with no unit")
	return 0
}

var javaFloat = regexp.MustCompile(`^([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fFdD]?$`)

func (p *properties) float(name string) float32 {
	if m := javaFloat.FindStringSubmatch(p.text(name)); m != nil {
		if f, err := strconv.ParseFloat(m[1], 32); err == nil {
			return float32(f)
		}
	}
	p.refuse(name, "want a number such as 2.1")
	return 0
}

// isTrue reads a boolean that defaults to false. As in Hadoop, an unknown word
// gives the default.
func (p *properties) isTrue(name string) bool { return strings.EqualFold(p.text(name), "true") }
