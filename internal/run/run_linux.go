package run

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"jiffymon/metric"
)

const (
	// noticeAfter is how long processes may outlive the command before we log that we wait.
	noticeAfter = time.Second
	// stopGrace is how long we wait for them after a signal that asks the job to stop.
	stopGrace = time.Second
)

// Delegate runs this program again with other arguments, as a child that gets
// our files and signals. It returns the child's status.
func Delegate(args []string) (status int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	copied, err := startChild(self, args)
	if err != nil {
		return 0, err
	}
	for !copied.ended {
		copied.handle(<-copied.signals)
	}
	return copied.status, nil
}

// Measure runs the program at path, and samples until all its processes have
// ended or the wait for them is over. The error is an [exec.Error] if the program
// cannot be started.
func Measure(path string, args []string, opts Options) (*Result, error) {
	// Orphans become our children instead of init's, so they stay in the tree and in our rusage.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	meter, err := newJobMeter(metric.Clean(filepath.Base(args[0])), opts.Monitor)
	if err != nil {
		return nil, err
	}
	defer meter.Close()
	start := time.Now()
	job, err := startChild(path, args)
	if err != nil {
		return nil, err
	}

	ticks := time.Tick(opts.Monitor.Interval)
	for !job.ended {
		select {
		case <-ticks:
			meter.sample()
		case signal := <-job.signals:
			job.handle(signal)
		}
	}

	var timeUp <-chan time.Time
	if opts.LimitWait && (!job.toldToStop || opts.MaxWait < stopGrace) {
		timeUp = time.After(opts.MaxWait)
	} else if job.toldToStop {
		timeUp = time.After(stopGrace)
	}
	notice := time.After(noticeAfter)
	for waiting := true; waiting && !job.childless; {
		select {
		case <-ticks:
			meter.sample()
		case signal := <-job.signals:
			job.handle(signal)
			waiting = !asksToStop(signal)
		case <-notice:
			if timeUp == nil {
				opts.Monitor.Logger.Info("the command has ended; waiting for the processes that it left (interrupt to report now, or set --max-wait)")
			}
		case <-timeUp:
			waiting = false
		}
	}
	return meter.record(job, start, time.Now())
}
