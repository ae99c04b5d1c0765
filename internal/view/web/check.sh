#!/usr/bin/env bash
# Lints the console and checks its types, and that the libraries in ui/ are those of package.json.
#
#   check.sh          only checks
#   check.sh write    first copies the libraries in, and formats
. "$(dirname "$0")/../../../.ci/lib.sh"
need_web_tools
cd "$repo/internal/view/web"

# library FILE COMMAND... holds ui/FILE against the output of a command.
library() {
	[ "$mode" != write ] || "${@:2}" >"ui/$1"
	"${@:2}" | cmp - "ui/$1" || die "ui/$1 is not npm's: run $0 write"
}

mode=${1:-}
library preact.js grep -v '^//# sourceMappingURL' node_modules/preact/dist/preact.mjs
library uplot.js cat node_modules/uplot/dist/uPlot.esm.js
library uplot.css cat node_modules/uplot/dist/uPlot.min.css
library licences.txt tail -n +1 node_modules/{preact,uplot}/LICENSE

[ "$mode" != write ] || npx --no-install biome check --write
npx --no-install biome ci --error-on-warnings --colors=off
npx --no-install tsc
