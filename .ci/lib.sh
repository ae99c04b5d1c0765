# shellcheck shell=bash
# Installs and isolation for the project's scripts. Source it, from bash:
#
#   . "$(dirname "$0")/../../.ci/lib.sh"
#
# Every need_* function does nothing when what it installs is already there.

set -euo pipefail

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
script=$(realpath -- "$0") # before it changes directory
cache=${JIFFYMON_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/jiffymon}

# The binary that the suites test, as `make build` leaves it.
export JIFFYMON_BIN=${JIFFYMON_BIN:-$repo/bin/jiffymon}

say() { printf '==> %s\n' "$*" >&2; }

die() {
	printf '%s: %s\n' "$0" "$*" >&2
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need_apt PACKAGE... installs Debian packages, at the release's versions,
# without starting their services.
need_apt() {
	local package missing=()
	command -v dpkg-query >/dev/null || die "needs Debian or Ubuntu, for the packages: $*"
	for package; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	say "installing ${missing[*]}"
	as_root bash -eu -s -- "${missing[@]}" >&2 <<-'SCRIPT'
		policy=/usr/sbin/policy-rc.d
		if [ ! -e $policy ]; then
			trap 'rm -f $policy' EXIT
			printf '#!/bin/sh\nexit 101\n' >$policy
			chmod +x $policy
		fi
		export DEBIAN_FRONTEND=noninteractive
		apt-get update -qq </dev/null
		apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 "$@" </dev/null
	SCRIPT
}

# need_go_tool PACKAGE@VERSION puts that version of a Go program on PATH.
need_go_tool() {
	local package=${1%@*} version=${1#*@} name found
	name=$(basename "${package%/v[0-9]}")
	if found=$(command -v "$name") &&
		[ "$(go version -m "$found" 2>/dev/null | awk '$1 == "mod" { print $3 }')" = "$version" ]; then
		return 0
	fi
	local dir=$cache/go/$name-$version
	if [ ! -x "$dir/$name" ]; then
		say "building $1"
		GOBIN=$dir go install "$1"
	fi
	export PATH=$dir:$PATH
}

# need_conda NAME=VERSION... puts conda-forge's builds of programs on PATH.
need_conda() {
	local dir
	dir=$cache/conda/${1%%=*}-$(printf '%s\n' "$@" | cksum | cut -d' ' -f1)
	if [ ! -e "$dir/.complete" ]; then
		command -v micromamba >/dev/null || die "needs micromamba on PATH, for conda-forge's $*"
		say "installing $*"
		rm -rf "$dir"
		micromamba create -y -q -r "$cache/conda/root" -p "$dir" -c conda-forge --override-channels "$@" >&2
		touch "$dir/.complete"
	fi
	export PATH=$dir/bin:$PATH
}

# need_web_tools installs the console's libraries and checkers beside it, at the versions of its lock file.
need_web_tools() {
	local dir=$repo/internal/view/web
	[ ! "$dir/node_modules/.package-lock.json" -nt "$dir/package-lock.json" ] || return 0
	command -v npm >/dev/null || need_apt npm
	say "installing the console's tools"
	npm ci --prefix "$dir" --ignore-scripts --no-audit --no-fund >&2
}

# isolated COMMAND... runs a command in a new network namespace that has only
# loopback, where nothing can be reached and every port is free. Download
# first: Go's modules too.
isolated() {
	need_apt iproute2 util-linux
	local flags=(--net)
	[ "$(id -u)" = 0 ] || flags+=(--map-root-user)
	# shellcheck disable=SC2016 # the inner shell expands them
	JIFFYMON_ISOLATED=1 GOPROXY=off unshare "${flags[@]}" -- \
		sh -ec 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up; exec "$@"' sh "$@"
}

# reexec_isolated "$@" starts the calling script again under isolated, and
# returns only in that second run.
reexec_isolated() {
	[ -z "${JIFFYMON_ISOLATED:-}" ] || return 0
	isolated bash "$script" "$@"
	exit
}
