#!/usr/bin/env bash
# Runs the image under a real kubelet, from the plain manifest and the chart.
# Arguments go to `go test`, as in: kube.sh -run DaemonSet/v1
#
# It compares each container with the kubelet's /metrics/cadvisor at the kubelet's timestamps,
# and fails above 5%: on cgroup v2 with the systemd driver, and on v1 with cgroupfs. It also
# checks names, requests and limits in each QoS class, the records of a Job and of an
# OOM-killed pod, that the ledger outlives the agent's pod and is closed to the pod network,
# and that the hub hears the agent.
#
# Not tested: a push to a registry, the default builder image, Docker or Podman as the
# builder, an image for another architecture, CRI-O, SELinux, cluster DNS, a web configuration
# in the pod, and the Prometheus Operator.
. "$(dirname "$0")/lib.sh"
. "$repo/deploy/kubernetes/tools.sh"
cd "$repo/e2e"

need_guest
need_helm
need_apt busybox-static
need_conda kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 # the first brings the kubelet
go list -deps -test ./guest/kube >/dev/null # downloads the modules

KUBE_IMAGES=$(mktemp -d)
export KUBE_IMAGES
trap 'rm -rf "$KUBE_IMAGES"' EXIT
guest/kube/images.sh "$KUBE_IMAGES"

isolated go test -v -count=1 -timeout 90m ./guest/kube "$@"
