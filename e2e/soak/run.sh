#!/usr/bin/env bash
# Keeps an agent and a hub under churn and failing receivers, and watches for
# leaks and impossible figures.
#
#   e2e/soak/run.sh [-host] [-duration 20m]
#
# With -host it stays in the host's pid and network namespaces. That soaks exit
# accounting, which works only there, but does not hasten the reuse of pids.
#
# make soak runs an agent with a ledger, history and eBPF, and a hub, for 20 minutes. Ten containers
# start each second and live up to four: Docker's cgroups, YARN's process trees, and besides one cgroup
# that is made again and again at one path. Pids start over every four seconds. Clients scrape
# and read the API, while the receivers of heartbeats and OTLP hang, answer 503, close their
# port and return.
#
# It fails if:
#
#   - a request fails, a counter falls, or a figure is negative or more than the machine can
#     do;
#   - a cgroup, or a tree that was listed, does not get exactly one record;
#   - the CPU time of a long-lived cgroup or tree drifts from the kernel's count by more than
#     1% and 0.1 s;
#   - deliveries do not resume within a minute of a receiver's return;
#   - the median RSS, descriptors or goroutines of the last quarter exceed the second's by a
#     tenth, plus 1 MiB, 4 or 2.
#
# On a machine that is short of CPU, requests time out and it fails. On cgroup v2, start it
# from the root cgroup.
. "$(dirname "$0")/../../.ci/lib.sh"
. "$repo/e2e/internal/arena/arena.sh"
JIFFYMON_BIN=$(realpath -e "$JIFFYMON_BIN")
cd "$repo/e2e/soak"

tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
CGO_ENABLED=0 go test -trimpath -c -o "$tools/soak" .

kind=private
[[ " $* " != *" -host "* ]] || kind=host
in_arena $kind "$tools/soak" -test.v "$@"
