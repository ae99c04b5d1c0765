package run

import (
	"time"

	"jiffymon/metric"
	"jiffymon/monitor"
)

// Options configures [Measure].
type Options struct {
	Monitor monitor.Options // needs an Interval and a Logger
	// MaxWait limits the wait for processes that outlive the command, if LimitWait is set.
	MaxWait   time.Duration
	LimitWait bool
}

// A Result is the account of a command.
type Result struct {
	metric.Record
	// OOMNote says in words that the command was OOM-killed, or may have been. It is usually empty.
	OOMNote string
	// LostChildren is true if processes are known to have ended without an account of
	// their CPU time, so that the record has only what was sampled of them.
	LostChildren bool
}
