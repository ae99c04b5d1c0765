#!/usr/bin/env bash
# Stages incidents with real processes in real cgroups, and scores `why` on each. It
# needs two idle CPUs and a disk. Arguments go to the test, as in -test.run 'Tuned/quota'.
#
# The incidents include quiet nodes, busy but innocent neighbours, and two causes at once.
# Steal and idle GPUs cannot be staged, and are tested on made-up snapshots.
# JIFFYMON_TEST_PACKS=DIR keeps the recordings, for `jiffymon why --from DIR/FILE`.
#
# In the incident that why gets wrong, two steady containers on one CPU already contended,
# with a wait of 23%, before a third began its bursts. why named each as the other's first
# culprit, and the third as the second. make e2e-incidents fails on it.
. "$(dirname "$0")/../../.ci/lib.sh"
. "$repo/e2e/internal/arena/arena.sh"
JIFFYMON_BIN=$(realpath -e "$JIFFYMON_BIN")
cd "$repo/e2e/incidents"

need_apt gcc libc6-dev
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
gcc -O2 -Wall -Wextra -static -o "$tools/act" testdata/act.c
CGO_ENABLED=0 go test -trimpath -c -o "$tools/incidents" .
PATH=$tools:$PATH in_arena private incidents -test.v "$@"
