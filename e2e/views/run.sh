#!/usr/bin/env bash
# Drives top in tmux, the console in Chromium, and threads against a JVM.
# Arguments go to `go test`. To keep the screenshots:
#
#   e2e/views/run.sh -artifacts -outputdir /tmp/shots
. "$(dirname "$0")/../../.ci/lib.sh"
cd "$repo/e2e"

need_web_tools # for the checker of accessibility
need_apt chromium fonts-dejavu-core tmux
command -v jstack >/dev/null || need_apt default-jdk-headless
go list -deps -test ./views/... >/dev/null # downloads the modules

isolated go test -count=1 -timeout 10m ./views/... "$@"
