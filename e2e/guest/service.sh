#!/usr/bin/env bash
# Installs the packages in a guest, and tests them under its systemd.
#
#   service.sh [v2|v1|hybrid]...
. "$(dirname "$0")/lib.sh"

layouts=("$@")
[ $# -gt 0 ] || layouts=(v2 v1 hybrid)

# In order: each check finds the node as the one before left it.
everywhere=(deb_installs services lxc slurm nomad containers ebpf records exit_accounting yarn watchdog deb_upgrades deb_removes)
once=(deb_reinstalls oom_kill clock_step cpu_hotplug process_io web_config hub deb_purges rpm_lifecycle tarball)

if [ -z "${JIFFYMON_ISOLATED:-}" ]; then
	need_guest
	need_conda nomad=1.11.3
	share=$(mktemp -d)
	trap 'rm -rf "$share"' EXIT
	cp -r "$repo/e2e/guest/service" "$share"
	cp "$(command -v nomad)" "$share"
	ARCHES=amd64 VERSION=v1.0.0-rc1 DIST=$share/old "$repo/deploy/package.sh"
	ARCHES=amd64 VERSION=v1.0.0 DIST=$share/new "$repo/deploy/package.sh"
	export share
fi
reexec_isolated "$@"

trap guest_stop EXIT
failed=()
for layout in "${layouts[@]}"; do
	say "cgroup $layout"
	if [ "$layout" = v2 ]; then
		checks=("${everywhere[@]}" "${once[@]}")
		GUEST_CPUS=2 guest_start v2 "$share"
		# It is for cpu_hotplug alone: on a busy host, two emulated CPUs spend
		# most of their time waiting for each other.
		guest sh -c 'echo 0 >/sys/devices/system/cpu/cpu1/online'
	else
		checks=("${everywhere[@]}")
		guest_start "$layout" "$share"
	fi
	guest bash service/main.sh "$layout" "${checks[@]}" || failed+=("$layout")
	guest_stop
done
[ ${#failed[@]} = 0 ] || die "failed on: ${failed[*]}"
