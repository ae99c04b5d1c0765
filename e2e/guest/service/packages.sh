# shellcheck shell=bash
# shellcheck disable=SC2154 # lib.sh sets the variables
# Installing, upgrading and removing.

# expect_running VERSION
expect_running() {
	expect "state" "$(property jiffymon ActiveState)" active
	expect "unit file" "$(property jiffymon UnitFileState)" enabled
	get /readyz >/dev/null # at once: systemd has waited for it
	get /metrics | grep "^jiffymon_build_info{.*version=\"$1\"" >/dev/null
}

expect_removed() {
	expect "state" "$(property jiffymon ActiveState)" inactive
	refute pgrep --uid jiffymon,jiffymon-hub
	refute test -e /usr/bin/jiffymon
}

# expect_upgrade COMMAND... checks that the command brings v1.0.0, and keeps the
# settings, the drop-ins and the ledger.
expect_upgrade() {
	local before
	configure exit-accounting <<<'node-name: kept'
	workload before-upgrade 'sleep 3' --wait
	eventually recorded before-upgrade.service
	before=$(finished)

	"$@" >/dev/null
	expect_running v1.0.0
	expect "node name" "$(get /api/v1/snapshot | jq -r .node.name)" kept
	expect "capabilities" "$(capabilities)" 1000
	expect "earlier records" "$(finished | sed -n "1,$(wc -l <<<"$before")p")" "$before"
	note "$(wc -l <<<"$before") records kept"
}

check_deb_installs() {
	dpkg --install /share/old/*.deb >/dev/null
	expect_running v1.0.0-rc1
	expect "user" "$(ps -o user= "$(property jiffymon MainPID)")" jiffymon
	expect "capabilities" "$(capabilities)" 0
	expect "addresses" "$(ss -Hltn 'sport = 14712' | awk '{ print $4 }')" 127.0.0.1:14712
	expect "the hub" "$(property jiffymon-hub ActiveState)" inactive
	# On v1 a service has no blkio cgroup, and the I/O of its tree is denied. A
	# busy host holds up the whole guest.
	expect "warnings" "$(journalctl --quiet --unit jiffymon | grep -E 'level=(WARN|ERROR)' | grep -vE '/io reason=denied|held up')" ""
}

check_deb_upgrades() { expect_upgrade dpkg --install --force-confold /share/new/*.deb; }

check_deb_removes() {
	configure podman yarn </dev/null
	dpkg --remove jiffymon >/dev/null
	expect_removed
	expect "helpers" "$(systemctl list-units --plain --no-legend --state active 'jiffymon*')" ""
	grep -rqF before-upgrade.service /var/lib/jiffymon
	test -s "$config"
}

check_deb_reinstalls() {
	dpkg --install /share/new/*.deb >/dev/null
	expect_running v1.0.0
	recorded before-upgrade.service

	systemctl --quiet disable --now jiffymon
	dpkg --install /share/new/*.deb &>/dev/null
	expect "a disabled agent" "$(property jiffymon UnitFileState) $(property jiffymon ActiveState)" "disabled inactive"
	systemctl --quiet enable --now jiffymon
}

check_deb_purges() {
	rm -rf "$overrides"
	dpkg --purge jiffymon >/dev/null
	expect_removed
	expect "what is left" "$(find /etc /usr/{lib/systemd,libexec,share} /var/lib -name 'jiffymon*')" ""
}

check_rpm_lifecycle() {
	# rpm does not know that dpkg has installed systemd.
	rpm --install --nodeps /share/old/*.rpm 2>/dev/null
	expect_running v1.0.0-rc1
	expect_upgrade rpm --upgrade --nodeps /share/new/*.rpm
	rpm --erase jiffymon
	expect_removed
	grep -q kept "$config.rpmsave"
	grep -rqF before-upgrade.service /var/lib/jiffymon
	rm -rf "$overrides" /etc/jiffymon /var/lib/jiffymon
}

# These are the commands of docs/install.md.
check_tarball() {
	cd "$(mktemp -d)" || return
	tar -xf /share/new/jiffymon-*-linux-amd64.tar.gz --strip-components 1
	./jiffymon sample | grep -F dbus >/dev/null

	install jiffymon /usr/bin/
	install -Dm644 config/jiffymon.yaml /etc/jiffymon/jiffymon.yaml
	install -m644 systemd/jiffymon.service /etc/systemd/system/
	systemd-sysusers "$PWD/systemd/sysusers.conf"
	systemctl --quiet enable --now jiffymon
	expect_running v1.0.0
}
