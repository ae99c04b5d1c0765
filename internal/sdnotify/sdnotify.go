// Package sdnotify tells systemd how a service of Type=notify is doing. It
// writes to the socket that $NOTIFY_SOCKET names, and without one does nothing.
package sdnotify

import (
	"context"
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"jiffymon/internal/task"
)

// feedsPerTimeout lets the service miss a feed or two without a restart.
const feedsPerTimeout = 4

// Run reports the service as ready, feeds the watchdog until ctx is done, and
// then reports it as stopping. Call it once the service can answer.
//
// The watchdog is fed only while alive returns true, so systemd restarts a
// service whose work has stalled although its process runs, or in which alive
// itself hangs. A message that cannot be sent is only logged; systemd decides
// what follows.
func Run(ctx context.Context, log *slog.Logger, alive func() bool) {
	failing := false
	send := func(state string) {
		_, err := daemon.SdNotify(false, state)
		if err != nil && !failing {
			log.Warn("cannot notify systemd", "state", state, "error", err)
		}
		failing = err != nil
	}
	send(daemon.SdNotifyReady)
	defer send(daemon.SdNotifyStopping)

	timeout, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		log.Warn("cannot feed systemd's watchdog", "error", err)
	}
	if timeout <= 0 {
		<-ctx.Done()
		return
	}

	for stalled := false; ctx.Err() == nil; {
		switch {
		case alive():
			send(daemon.SdNotifyWatchdog)
			if stalled {
				log.Info("working again: feeding systemd's watchdog")
			}
			stalled = false
		case !stalled:
			log.Warn("stalled: no longer feeding systemd's watchdog", "timeout", timeout)
			stalled = true
		}
		task.Sleep(ctx, max(timeout/feedsPerTimeout, time.Millisecond))
	}
}
