#!/usr/bin/env bash
# Compiles the programs in c/ to the objects that the binary embeds. With "check"
# it only says whether the committed objects match their source.
. "$(dirname "$0")/../../.ci/lib.sh"
cd "$repo/internal/bpf/c"

need_apt clang-14 llvm-14 libbpf-dev
built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
for source in *.c; do
	object=$built/${source%.c}.o
	# One object serves every 64-bit little-endian architecture.
	clang-14 -target bpfel -mcpu=v3 -O2 -g -Wall -Werror -fdebug-compilation-dir=. -c "$source" -o "$object"
	llvm-strip-14 --strip-debug "$object" # which keeps the BTF
done

if [ "${1:-}" = check ]; then
	diff --recursive "$built" ../objects || die "the objects are not those of their source; run make bpf"
else
	install -m 644 "$built"/*.o ../objects
fi
