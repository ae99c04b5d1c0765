#!/usr/bin/env bash
# Builds the helper that reads NVIDIA's GPUs: nvml.sh OUTPUT. It needs a C compiler,
# and runs on the glibc that it was built with, or a later one.
#
#   GOARCH  default: this machine's. For another, Debian's cross compiler is installed.
#   CC      another compiler, such as one for an older glibc
. "$(dirname "$0")/../.ci/lib.sh"

output=$(realpath -m "${1:?usage: nvml.sh OUTPUT}")
arch=$(go env GOARCH)
if [ -z "${CC:-}" ] && [ "$arch" != "$(go env GOHOSTARCH)" ]; then
	case $arch in
	amd64) CC=x86_64-linux-gnu-gcc ;;
	arm64) CC=aarch64-linux-gnu-gcc ;;
	*) die "set CC to a compiler for $arch" ;;
	esac
	package=gcc-${CC%-gcc}
	command -v "$CC" >/dev/null || need_apt "${package//_/-}" "libc6-dev-$arch-cross"
	export CC
fi

# NVIDIA's bindings call every function of its header, the deprecated ones too.
CGO_ENABLED=1 CGO_CFLAGS="-O2 -Wno-deprecated-declarations" \
	go build -C "$repo" -trimpath -ldflags '-s -w' -o "$output" ./cmd/jiffymon-nvml
