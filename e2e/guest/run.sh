#!/usr/bin/env bash
# Tests what is shipped on real nodes, which are QEMU guests.
#
#   run.sh                       every suite
#   run.sh SUITE [ARGUMENT...]   one, as in: run.sh service v1
#
# The guest has Debian 12, Linux 6.1, systemd 252, Docker 20.10 and Podman 4.3, and needs most
# of a core to itself. The suites are:
#
#   - clone: go install from a fresh clone.
#   - service, on v2, v1 and hybrid: the .deb's installation, upgrade and removal; services,
#     Docker, Podman, LXC, Slurm and Nomad; eBPF against the files, and the capabilities of
#     every thread; records of short lives; exit accounting; what yarn.conf can read; the
#     watchdog. On v2 also the .rpm and the tarball, the hub, TLS, a tree's I/O, an OOM kill,
#     steps of the clock and a CPU taken offline. The YARN check uses a NodeManager's files,
#     not a NodeManager.
#   - gotests: the Go tests that need root. `run.sh gotests internal/bpf` tries the eBPF
#     programs on an older kernel, whose verifier differs.
#   - kube: the image under a real kubelet. See kube.sh.
. "$(dirname "$0")/../../.ci/lib.sh"
cd "$repo/e2e/guest"

suites=(clone service gotests kube)

if [ $# -gt 0 ]; then
	[[ " ${suites[*]} " = *" $1 "* ]] || die "the suites are: ${suites[*]}"
	exec "./$1.sh" "${@:2}"
fi

failed=()
for suite in "${suites[@]}"; do
	say "suite $suite"
	"./$suite.sh" || failed+=("$suite")
done
[ ${#failed[@]} = 0 ] || die "failed: ${failed[*]}"
