#!/bin/sh
# nvml-root.sh ARCH DIR fills DIR with what the image needs for NVIDIA's GPUs: the
# helper, and the parts of glibc that it and NVIDIA's library load. The container
# runtime adds that library. The Dockerfile runs this in Debian's Go image.
set -eu
arch=$1 root=$2
mkdir -p "$root"

if ! command -v gcc >/dev/null; then
	echo "the builder has no C compiler, so the image will not read NVIDIA's GPUs" >&2
	exit
fi
case $arch in
amd64) triplet=x86_64-linux-gnu loader=/lib64/ld-linux-x86-64.so.2 ;;
arm64) triplet=aarch64-linux-gnu loader=/lib/ld-linux-aarch64.so.1 ;;
*) echo "the image reads NVIDIA's GPUs only on amd64 and arm64" >&2 && exit ;;
esac
export CC="$triplet-gcc"
if ! command -v "$CC" >/dev/null; then
	apt-get update -qq
	apt-get install -qq -y --no-install-recommends "gcc-$(echo "$triplet" | tr _ -)" "libc6-dev-$arch-cross"
fi

CGO_ENABLED=1 CGO_CFLAGS="-O2 -Wno-deprecated-declarations" GOOS=linux GOARCH=$arch \
	go build -trimpath -ldflags '-s -w' -o "$root/usr/local/bin/jiffymon-nvml" ./cmd/jiffymon-nvml
install -D "$("$CC" -print-file-name="${loader##*/}")" "$root$loader"
for library in libc.so.6 libdl.so.2 libm.so.6 libpthread.so.0 librt.so.1; do
	install -D "$("$CC" -print-file-name=$library)" "$root/usr/lib/$triplet/$library"
done
