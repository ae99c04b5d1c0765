// Package query reads the parameters of the routes that answer about a range of time.
package query

import (
	"fmt"
	"net/url"
	"slices"
	"time"

	"jiffymon/internal/config"
)

// A Range is a request's parameters, with since and until parsed. A time that is not given is zero.
type Range struct {
	url.Values
	Since, Until time.Time
}

// Parse refuses any parameter that is not allowed. Relative times count back from now.
func Parse(raw string, now time.Time, allowed []string) (q Range, err error) {
	if q.Values, err = url.ParseQuery(raw); err != nil {
		return q, fmt.Errorf("malformed query: %w", err)
	}
	times := config.Time(now)
	for name := range q.Values {
		switch {
		case !slices.Contains(allowed, name):
			return q, fmt.Errorf("unknown parameter %.40q: want one of %v", name, allowed)
		case name == "since":
			q.Since, err = times.Parse(q.Get(name))
		case name == "until":
			q.Until, err = times.Parse(q.Get(name))
		}
		if err != nil {
			return q, q.Invalid(name, times.Accepts)
		}
	}
	return q, nil
}

// Invalid returns the error for a parameter's value.
func (q Range) Invalid(name, want string) error {
	return fmt.Errorf("%s=%.40q: want %s", name, q.Get(name), want)
}
