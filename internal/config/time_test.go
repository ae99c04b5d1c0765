package config

import (
	"testing"
	"time"
)

func TestTimesAreLocalUnlessTheyHaveAZone(t *testing.T) {
	zone := time.FixedZone("east", 3*3600)
	now := time.Date(2026, 3, 10, 9, 0, 0, 0, zone)
	for text, want := range map[string]time.Time{
		"2026-01-31":                time.Date(2026, 1, 31, 0, 0, 0, 0, zone),
		"2026-01-31T18:00":          time.Date(2026, 1, 31, 18, 0, 0, 0, zone),
		"2026-01-31 18:00:05":       time.Date(2026, 1, 31, 18, 0, 5, 0, zone),
		"2026-01-31T18:00:00+02:00": time.Date(2026, 1, 31, 16, 0, 0, 0, time.UTC),
		"2026-01-31t18:00:00.5z":    time.Date(2026, 1, 31, 18, 0, 0, 5e8, time.UTC),
		"03:12":                     time.Date(2026, 3, 10, 3, 12, 0, 0, zone),
		"3:12:30":                   time.Date(2026, 3, 10, 3, 12, 30, 0, zone),
		"23:59":                     time.Date(2026, 3, 9, 23, 59, 0, 0, zone),
		"7d":                        time.Date(2026, 3, 3, 9, 0, 0, 0, zone),
		" 10m ago":                  time.Date(2026, 3, 10, 8, 50, 0, 0, zone),
		"now":                       now,
		"2026-02-30":                {},
		"24:00":                     {},
		"7":                         {},
		"-1h":                       {},
	} {
		if got, err := Time(now).Parse(text); !got.Equal(want) || (err != nil) != want.IsZero() {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}
