package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// An Error is wrong usage or a wrong setting. It ends the program with status 2.
type Error struct{ error }

// Errorf returns an [Error]. Its text should be one line that says where the
// mistake is, what was found and what is accepted.
func Errorf(format string, args ...any) error { return &Error{fmt.Errorf(format, args...)} }

func (e *Error) Unwrap() error { return e.error }

// flagError rewords pflag's errors, which would print a URL's password and
// suggest nothing.
func flagError(cmd *cobra.Command, err error) error {
	if e, ok := errors.AsType[*pflag.InvalidValueError](err); ok && IsSetting(e.GetFlag()) {
		return Errorf("--%s: %w", e.GetFlag().Name, e.Unwrap())
	}
	if e, ok := errors.AsType[*pflag.ValueRequiredError](err); ok && IsSetting(e.GetFlag()) {
		return Errorf("--%s needs a value: want %s", e.GetFlag().Name, Accepts(e.GetFlag()))
	}
	e, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return &Error{err}
	}
	typed := "--" + e.GetSpecifiedName()
	if short := e.GetSpecifiedShortnames(); short != "" {
		typed, _, _ = strings.Cut("-"+short, "=")
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	if near := nearest(typed, names); near != "" {
		return Errorf("unknown flag %s: did you mean --%s?", quote(typed), near)
	}
	return Errorf("unknown flag %s: see %s --help", quote(typed), cmd.CommandPath())
}

// quote makes a user's text safe, and short enough, for a one-line message.
func quote(s string) string {
	const limit = 200
	if len(s) > limit {
		return strconv.Quote(s[:limit]) + "..."
	}
	return strconv.Quote(s)
}

// nearest returns the name that typed most likely misspells or abbreviates, or "".
func nearest(typed string, names []string) string {
	if len(typed) > 100 {
		return ""
	}
	typed = strings.ReplaceAll(strings.ToLower(strings.TrimLeft(typed, "-")), "_", "-")
	best, least := "", len(typed)/3+1
	for _, name := range names {
		if d := levenshtein.ComputeDistance(typed, name); d < least {
			best, least = name, d
		} else if best == "" && len(typed) >= 3 && strings.HasPrefix(name, typed) {
			best = name
		}
	}
	return best
}
