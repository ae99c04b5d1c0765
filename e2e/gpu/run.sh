#!/usr/bin/env bash
# Runs the agent and its helper against NVIDIA's library. Arguments go to `go test`.
#
#   e2e/gpu/run.sh           with the machine's first GPU, which must be idle
#   e2e/gpu/run.sh --fake    with a stand-in for the library, and no GPU
. "$(dirname "$0")/../../.ci/lib.sh"
cd "$repo/e2e"

command -v pgrep >/dev/null || need_apt procps
command -v cc >/dev/null || need_apt gcc libc6-dev
make -s -C "$repo" build-nvml
JIFFYMON_GPU_BUILT=$(mktemp -d)
export JIFFYMON_GPU_BUILT
trap 'rm -rf "$JIFFYMON_GPU_BUILT"' EXIT

if [ "${1:-}" = --fake ]; then
	shift
	header=$(go list -C "$repo" -m -f '{{.Dir}}' github.com/NVIDIA/go-nvml)/pkg/nvml
	cc -shared -fPIC -Wall -Werror -isystem "$header" -o "$JIFFYMON_GPU_BUILT/libnvidia-ml.so.1" gpu/testdata/nvml.c -ldl
	go test -count=1 -parallel 8 -run Fake ./gpu "$@"
else
	command -v nvidia-smi >/dev/null || die "needs an NVIDIA GPU and its driver; --fake does without"
	cc -O2 -Wall -Werror -o "$JIFFYMON_GPU_BUILT/load" gpu/testdata/load.c -ldl
	go test -count=1 -v -run Hardware ./gpu "$@"
fi
