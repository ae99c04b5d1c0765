#!/usr/bin/env bash
# Lints every Go module, the console and every shell script.
. "$(dirname "$0")/lib.sh"
cd "$repo"

linter=2.12.2
if command -v micromamba >/dev/null; then
	need_conda golangci-lint=$linter # saves minutes of compiling
else
	need_go_tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$linter
fi
command -v shellcheck >/dev/null || need_apt shellcheck

# The linter's cache is keyed by content but holds absolute paths, so one that
# clones share reports the files of another clone, and misses their nolint lines.
export GOLANGCI_LINT_CACHE=$repo/.cache/golangci-lint

for module in $(git ls-files go.mod '*/go.mod' | xargs dirname); do
	say "lint $module"
	(cd "$module" && go mod tidy -diff && golangci-lint run ./...)
done

say "lint the GPU helper, which needs cgo"
command -v cc >/dev/null || need_apt gcc libc6-dev
CGO_ENABLED=1 CGO_CFLAGS="-O2 -Wno-deprecated-declarations" golangci-lint run ./cmd/jiffymon-nvml ./internal/gpu/nvidia

say "the console"
internal/view/web/check.sh

say "shellcheck"
{
	git ls-files '*.sh'
	git grep -InE '^#!.*[/ ](ba)?sh\b' | awk -F: '$2 == 1 { print $1 }'
} | sort -u | xargs -d '\n' shellcheck --external-sources --source-path=SCRIPTDIR:.:.ci
