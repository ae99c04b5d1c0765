#!/usr/bin/env bash
# Measures jiffymon's cost and accuracy beside its peers, and prints tables in
# Markdown. docs/performance.md has the method and the flags, as in:
#
#   e2e/bench/run.sh -scenarios 'cgroups-1000-waking' -contenders 'jiffymon|floor' -short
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
