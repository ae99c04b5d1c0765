#!/usr/bin/env bash
# Measures jiffymon's cost and accuracy beside its peers, and prints tables in
# Markdown. docs/performance.md has the results. To measure less:
#
#   e2e/bench/run.sh -scenarios 'cgroups-1000-waking' -contenders 'jiffymon|floor' -short
#
# make bench needs root, Debian, about 11,000 free pids and 35 minutes. It gives the monitors
# a cgroup subtree that holds nothing but its containers, and private pid and network
# namespaces. Accuracy and the storm stay in the host's, because taskstats works nowhere else;
# so jiffymon-files has no exit accounting in the tables of cost.
#
# The contenders are:
#
#   - jiffymon: the binary of make build with default settings. It discovers the cgroups, and
#     is given the trees with --pid.
#   - jiffymon-files: the same with --ebpf=false: what an agent without privileges does.
#   - jiffymon-no-exits: that with --exit-accounting=false.
#   - jiffymon-history: jiffymon with a state directory.
#   - jiffymon-ledger: that with --history=false.
#   - baseline: the binary of -baseline, such as the last release, run in the same way.
#   - cadvisor: cAdvisor's lib module v0.61.1 with only CPU and memory metrics. It samples
#     every second, as jiffymon does; by default it would back off on idle containers and cost
#     far less there.
#   - process-exporter: Debian's 0.7.10, with a group for each container.
#   - process-exporter-lean: the same with -gather-smaps=false -threads=false.
#   - floor: a loop that reads the files behind jiffymon's figures from held descriptors, and
#     parses nothing: CPU and memory every second, the rest every five. jiffymon can beat it
#     by not reading what cannot have changed.
#
# The method is:
#
#   - The contenders run side by side, so noise slows all alike. Only in the growth, churn and
#     storm scenarios do they take turns.
#   - Sampling is the CPU time of a contender's cgroup over a stretch without scrapes. A
#     scrape is the mean of six, without compression, less the sampling that went on
#     meanwhile.
#   - Every scrape must have CPU and memory for every container, and the CPU time of every
#     waking cgroup must have risen. Otherwise the run fails. A missed target of cost does not
#     fail it.
#   - A ratio is void if a contender took fewer than 0.9 samples a second, as on a busy
#     machine.
#   - In a waking container one process wakes each second and does nothing else. Its memory
#     does not change.
#   - The kernel charges a cached directory entry to whoever looks it up first, so a contender
#     that starts later shows less kernel memory. jiffymon starts first.
#
# RSS is taken after five minutes for waking cgroups, and after about a minute or less
# everywhere else, when cAdvisor has not yet filled its two minutes of history.
#
# For accuracy, the error is against the kernel's count for a cgroup around the children,
# which no monitor is told of. With eBPF the target is 0.2%. Without it the targets are 1% for
# children that are waited for, and 5% for double-forked ones and those of a parent that
# ignores SIGCHLD. The run fails if one is missed or cpu_complete is wrong. These children
# read their own CPU clock, which brings the kernel's count up to date. A shell loop does not,
# and go test ./procfs -v -run RealOrphansCount, as root, measures that: 3.2% to 5.6% short at
# 250 Hz, in 52 runs. In the guest of make e2e-guest, children of a parent that ignores
# SIGCHLD are 4.9% to 5.6% short, so that test can miss its 5% there.
#
# Under churn the target is 15% of a core, and with eBPF every record must be complete and
# have the right exit code. What a fork adds in a storm is the rise in the time of the agent
# and its eBPF programs, over a stretch without forks. The target is 3 µs outside any
# container.
#
# For the history, an agent records 200 containers for six minutes, once a second. A fifth of
# them vary their CPU and memory use at random. That recording is then played into other
# stores again and again, to fill a day. Each command is timed from its start to its exit,
# with the files in the page cache.
# The targets are 1 MB for a container-day, 1 s for why over an hour, twice that run's RSS for
# why over a day, and 200 ms for top --at.
#
# The targets of cost, at 1,000 waking containers unless they say otherwise, are:
#
#   - Sampling cgroups, against cAdvisor: at most 1/25.
#   - The same with a state directory, and so with history: at most 1/25.
#   - That, against a state directory without history: at most 1.2 times.
#   - RSS that history adds: at most 16 MiB.
#   - Sampling idle cgroups, against cAdvisor: at most 1/15.
#   - Sampling trees, against a process-exporter scrape: at most 1/80.
#   - Sampling trees, against the floor: at most 2 times.
#   - One scrape, against cAdvisor: at most 1/5.
#   - RSS and kernel memory after 5 minutes with scrapes: at most 64 MiB.
#   - RSS alone: at most 48 MiB.
#   - RSS at 100 containers: at most 24 MiB.
#   - One sample of 10,000 containers, against 1,000: at most 11 times.
#   - RSS at 10,000 containers, against 1,000: at most 12 times.
#   - Stripped binary, against cAdvisor's size: at most 28 MB.
#
# JIFFYMON_BIN names another binary. The flags are:
#
#   - -scenarios REGEXP: of cgroups-N-MODE and trees-N-MODE (100 or 1000; waking or idle),
#     growth-1000, growth-10000, churn-1, churn-1000, accuracy-KIND (waited, orphaned, ignored
#     or brief), storm-outside, storm-inside and history.
#   - -contenders REGEXP: of those above.
#   - -baseline PATH: an earlier binary, by its absolute path. Sampling without eBPF may cost
#     at most 15% more than it does.
#   - -duration 15s: the length of a measurement. Waking cgroups get at least a minute, and a
#     storm a third.
#   - -short: not to run waking cgroups for five minutes, with a scrape every 15 seconds,
#     before RSS is taken.
#
# The benchmark and the soak have been run on a hybrid host only. On cgroup v2, start them
# from the root cgroup, so that their subtree gets controllers.
. "$(dirname "$0")/../../.ci/lib.sh"
. "$repo/e2e/internal/arena/arena.sh"
JIFFYMON_BIN=$(realpath -e "$JIFFYMON_BIN")
cd "$repo/e2e/bench"

need_apt gcc libc6-dev prometheus-process-exporter time
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
for program in load churn; do
	gcc -O2 -Wall -Wextra -static -o "$tools/$program" "testdata/$program.c"
done
export CGO_ENABLED=0
go build -trimpath -ldflags '-s -w' -o "$tools" ./cadvisor ./floor
go test -trimpath -c -o "$tools/bench" .
export PATH=$tools:$PATH

status=0
in_arena private bench -test.run 'Cost|Churn|History' "$@" || status=$?
[ $status -le 1 ] || exit $status # a wrong flag, or an interrupt
in_arena host bench -test.run 'Accuracy|Storm' "$@" || status=$?
exit $status
