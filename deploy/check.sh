#!/usr/bin/env bash
# Checks the units, Prometheus's rules and the packages, without installing or
# starting anything. `make e2e-guest` does that.
#
#   ARCHES  the packages to build; default: this machine's
#
# It prints the exposure that systemd-analyze security gives, from 0 to 10, which does not see
# what a socket can do. Under systemd 252 the hub scores 1.4 and the agent 1.8: 2.0 with
# nvidia.conf or exit-accounting.conf, 2.2 with process-io.conf and 2.5 with yarn.conf.
. "$(dirname "$0")/../.ci/lib.sh"
cd "$repo"

need_apt systemd prometheus rpm

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
arch=$(go env GOHOSTARCH)
version=v1.2.3-rc1-4-gabcdef0

# quietly COMMAND... leaves the output in $work/log, and shows it on failure.
quietly() { "$@" &>"$work/log" || die "$*: $(<"$work/log")"; }

say "rules"
quietly promtool check config deploy/prometheus/prometheus.yml
quietly promtool test rules deploy/prometheus/{alerts,overcommit}_test.yml

say "packages"
ARCHES=${ARCHES:-$arch} VERSION=$version DIST=$work/dist deploy/package.sh
cd "$work/dist"
sha256sum --check --quiet SHA256SUMS
[ "$(wc -l <SHA256SUMS)" = "$(find . -name 'jiffymon*' | wc -l)" ] || die "SHA256SUMS lacks a package"

deb=$(echo ./*_"$arch".deb) rpm=$(echo ./*."$(uname -m)".rpm) root=$work/root
dpkg-deb --extract "$deb" "$root"
[[ $("$root/usr/bin/jiffymon" version) = "jiffymon $version "* ]] || die "the binary does not have the version $version"
[[ $(yes '' | "$root/usr/libexec/jiffymon/jiffymon-nvml" | head -1) = '{"version":'* ]] || die "the GPU helper does not answer"
packaged=$(dpkg-deb --field "$deb" Version)
if ! dpkg --compare-versions "$packaged" gt 1.2.3~rc1-1 || ! dpkg --compare-versions "$packaged" lt 1.2.3-1; then
	die "$packaged does not sort between its tag and the release"
fi

# The two formats differ only in where their distributions keep two things.
diff <(cd "$root" && find . -type f | sed 's,^\./lib/,./usr/lib/,; s,vendor-completions,site-functions,; s,^\.,,' | sort) \
	<(rpm --query --package --queryformat '[%{FILEMODES:perms} %{FILENAMES}\n]' "$rpm" | sed -n 's/^-[^ ]* //p' | sort) ||
	die "the .deb and the .rpm have different files"
diff <(dpkg-deb --info "$deb" conffiles | grep . | sort) <(rpm --query --package --configfiles "$rpm" | sort)
diff <(dpkg-deb --info "$deb" conffiles | grep . | sort) <(cd "$root" && find etc -type f -printf '/%p\n' | sort) ||
	die "an upgrade would replace a file in /etc"
[ -z "$(find "$root" -type f -empty)" ] || die "a packaged file is empty"
tar -xOf ./*-linux-"$arch".tar.gz --wildcards --no-wildcards-match-slash '*/jiffymon' | cmp - "$root/usr/bin/jiffymon"

say "the keys of the configuration files, commented ones included"
for file in "$root"/etc/*/*.yaml; do
	sed -E 's/^#([a-z])/\1/' "$file" >"$work/examples.yaml"
	quietly "$root/usr/bin/jiffymon" sample --config "$work/examples.yaml" --discover none --yarn-conf none --interval 10ms
done

say "units"
units=$root/lib/systemd/system
cp --archive --no-clobber /lib/systemd/system/*.target "$units"
install -D /usr/bin/env "$root/usr/bin/env"

# check_units LABEL UNIT... fails on a complaint about any unit, and on an
# exposure above 2.5 of 10 for those named.
check_units() {
	local unit
	(cd "$units" && quietly systemd-analyze verify --root "$root" --man=no jiffymon*.{service,socket})
	[ ! -s "$work/log" ] || die "$1: $(<"$work/log")"
	for unit in "${@:2}"; do
		quietly systemd-analyze security --offline=true --root "$root" --threshold 25 "$unit.service"
		printf '%-18s %-16s %s\n' "$unit" "$1" "$(grep -oP 'Overall exposure level for \S+ \K[\d.]+' "$work/log")"
	done
}

check_units "as packaged" jiffymon jiffymon-hub jiffymon-rebind
overrides=$root/etc/systemd/system/jiffymon.service.d
for dropin in "$root"/usr/share/jiffymon/drop-ins/*.conf; do
	install -D --mode 644 "$dropin" "$overrides/one.conf"
	check_units "${dropin##*/}" jiffymon
done
