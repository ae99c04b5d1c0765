#!/bin/sh
set -e
if [ "$1" = purge ]; then
	deb-systemd-helper purge jiffymon.service || true
	rm -f /etc/systemd/system/multi-user.target.wants/jiffymon-hub.service
	rm -rf /var/lib/jiffymon /var/lib/jiffymon-hub
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
