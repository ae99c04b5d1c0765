// Package sdnotify tells systemd how a service of Type=notify is doing. It
// writes to the socket that $NOTIFY_SOCKET names, and without one does nothing.
package sdnotify

import (
	"context"
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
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
	n := notifier{log: log}
	n.send(daemon.SdNotifyReady)
	defer n.send(daemon.SdNotifyStopping)

	timeout, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		log.Warn("cannot feed systemd's watchdog", "error", err)
	}
	if timeout <= 0 {
		<-ctx.Done()
		return
	}

	ticker := time.NewTicker(max(timeout/feedsPerTimeout, time.Millisecond))
	defer ticker.Stop()
	for stalled := false; ; {
		switch {
		case alive():
			n.send(daemon.SdNotifyWatchdog)
			if stalled {
				log.Info("working again: feeding systemd's watchdog")
			}
			stalled = false
		case !stalled:
			log.Warn("stalled: no longer feeding systemd's watchdog", "timeout", timeout)
			stalled = true
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// A notifier logs only the first of consecutive failures.
type notifier struct {
	log     *slog.Logger
	failing bool
}

func (n *notifier) send(state string) {
	_, err := daemon.SdNotify(false, state)
	if err != nil && !n.failing {
		n.log.Warn("cannot notify systemd", "state", state, "error", err)
	}
	n.failing = err != nil
}
