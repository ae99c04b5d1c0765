#!/usr/bin/env bash
# Tests the feeds against the real programs that read them. Arguments go to
# `go test`, as in: e2e/feeds/run.sh -run Prometheus
. "$(dirname "$0")/../../deploy/kubernetes/tools.sh"
cd "$repo/e2e"

need_apt prometheus
need_conda kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16
need_helm
go list -deps -test ./feeds/... >/dev/null # downloads the modules

say "building load-watcher's client" # it imports all of client-go, so the first time is slow
CGO_ENABLED=0 go build -C feeds/watcherclient -trimpath -o "$cache/feeds/watcherclient"
export PATH=$cache/feeds:$PATH

# The tests mostly wait, so more of them than there are CPUs can run at once.
isolated go test -count=1 -timeout 10m -parallel 4 ./feeds/... "$@"
