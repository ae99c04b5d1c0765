package config

import (
	"strings"
	"time"
)

// Time accepts a time as people type it. A duration counts back from now, a time of
// day is the latest one that is not after now, and a time without a zone is in now's.
func Time(now time.Time) Type[time.Time] {
	return Type[time.Time]{
		Name:    "time",
		Accepts: "a time ago (10m, 36h, 7d), a local time of day (03:12), a local date (2026-01-31, 2026-01-31T18:00), or an RFC 3339 time",
		Format:  func(t time.Time) string { return t.Format(time.RFC3339) },
		Parse:   func(text string) (time.Time, error) { return parseTime(strings.TrimSpace(text), now) },
	}
}

func parseTime(text string, now time.Time) (time.Time, error) {
	if text == "now" {
		return now, nil
	}
	dated := strings.ToUpper(strings.Replace(text, " ", "T", 1))
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", time.RFC3339} {
		if t, err := time.ParseInLocation(layout, dated, now.Location()); err == nil {
			return t, nil
		}
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if clock, err := time.Parse(layout, text); err == nil {
			on := func(day int) time.Time {
				return time.Date(now.Year(), now.Month(), day, clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), now.Location())
			}
			if today := on(now.Day()); !today.After(now) {
				return today, nil
			}
			return on(now.Day() - 1), nil
		}
	}
	const century = 100 * 365 * day
	ago, err := Duration(0, century).Parse(strings.TrimSuffix(text, " ago"))
	if err != nil {
		return time.Time{}, ErrRefused
	}
	return now.Add(-ago), nil
}
