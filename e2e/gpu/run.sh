#!/usr/bin/env bash
# Runs the agent and its helper against NVIDIA's library. Arguments go to `go test`.
#
#   e2e/gpu/run.sh           with the machine's first GPU, which must be idle
#   e2e/gpu/run.sh --fake    with a stand-in for the library, and no GPU
#
# make e2e-gpu is for a machine with an idle NVIDIA GPU, and needs only the driver and a C
# compiler. It runs two containers with known duty cycles, alone and then together, beside one
# that only holds memory. Each container's memory must be within 2% of nvidia-smi's, its
# utilisation within 10 points of its duty cycle, and their sum within 10 points of the
# device's. The figures of docs/performance.md are from an H100 with driver 580.178.04.
#
# The stand-in also hangs, crashes, loses a GPU and is upgraded. MIG, MPS and a reset are
# tested with go-nvml's mocks, and AMD and Intel on fixtures that were written from the
# kernel's documentation.
#
# With 8 GPUs and 64 processes, GPU sampling adds 0.08% of a core: 0.03% in the helper and
# 0.05% in the agent. That is against the stand-in, on two cores of an AMD EPYC
# (e2e/gpu/run.sh --fake -run '^$' -bench Fake -benchtime 12x), and lacks the time spent in a
# real driver.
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
