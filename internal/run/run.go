package run

import (
	"time"

	"jiffymon/monitor"
)

// Options configures [Measure].
type Options struct {
	Monitor monitor.Options // needs an Interval and a Logger
	// MaxWait limits the wait for processes that outlive the command, if LimitWait is set.
	MaxWait   time.Duration
	LimitWait bool
}
