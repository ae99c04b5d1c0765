// Package run runs a command and accounts for its whole process tree. It makes
// this process a subreaper, forwards signals to the command and reaps every
// child, so the process must have no other use for its children.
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
