#!/usr/bin/env bash
# Builds a .deb, an .rpm and a tarball for each architecture, and their checksums.
#
#   VERSION  as `git describe` gives it; the Makefile sets it
#   ARCHES   default: "amd64 arm64"
#   DIST     where the results go, in place of earlier ones; default: dist
. "$(dirname "$0")/../.ci/lib.sh"
cd "$repo"
umask 022

: "${VERSION:?is not set: use make package}"
dist=$(realpath -m "${DIST:-dist}")

# The last commit dates every file, so that one commit gives one set of packages.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

# package_version VERSION prints it in a form that dpkg and rpm accept, and sort
# as git's history does:
#
#   v1.2.0-rc1 → 1.2.0~rc1    v1.2.0 → 1.2.0    v1.2.0-3-gabc → 1.2.0+3.gabc
#   abc, before the first tag → 0.0.0+DATE.abc
package_version() {
	local version=$1
	[[ $version =~ ^[A-Za-z0-9][A-Za-z0-9.+-]*$ ]] || die "VERSION may hold only letters, digits and .+-, not: $version"
	if [[ $version =~ ^v?[0-9]+\.[0-9] ]]; then
		version=$(sed -E 's/^v//; s/-([0-9]+-g[0-9a-f]+(-dirty)?|dirty)$/+\1/; s/^([0-9.]+)-/\1~/' <<<"$version")
	else
		version=0.0.0+$(date -u -d "@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M%S).$version
	fi
	echo "${version//-/.}"
}

# build ARCH OUTPUT
build() {
	CGO_ENABLED=0 GOOS=linux GOARCH=$1 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o "$2" ./cmd/jiffymon
}

# gather DIR fills it with all that every architecture shares.
gather() {
	local shell
	mkdir -p "$1"/{completions,config,yarn}
	cp -r README.md CHANGELOG.md docs deploy/systemd "$1"
	cp deploy/package/{jiffymon,hub}.yaml "$1/config"
	deploy/yarn/build.sh
	cp deploy/yarn/target/jiffymon-yarn.jar "$1/yarn"
	build "$(go env GOHOSTARCH)" "$1/jiffymon"
	for shell in bash fish zsh; do
		"$1/jiffymon" completion $shell >"$1/completions/jiffymon.$shell"
	done
	chmod -R u=rwX,go=rX "$1"
}

PACKAGE_VERSION=$(package_version "$VERSION")
export PACKAGE_VERSION
need_go_tool github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"
cp -r deploy/package/scripts "$work"
gather "$work/tree"

for arch in ${ARCHES:-amd64 arm64}; do
	say "packaging $PACKAGE_VERSION for $arch"
	build "$arch" "$work/tree/jiffymon"
	GOARCH=$arch deploy/nvml.sh "$work/tree/jiffymon-nvml"
	find "$work/tree" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
	name=jiffymon-$PACKAGE_VERSION-linux-$arch
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --transform "s/^tree/$name/" -c tree |
		gzip -n >"$work/out/$name.tar.gz"
	for format in deb rpm; do
		(cd "$work/tree" && ARCH=$arch nfpm package -f "$repo/deploy/package/nfpm.yaml" -p $format -t "$work/out" >/dev/null)
	done
done

(cd "$work/out" && sha256sum jiffymon* >SHA256SUMS)
mkdir -p "$dist"
rm -f "$dist"/jiffymon[-_]*.{deb,rpm,tar.gz}
mv "$work"/out/* "$dist"
say "the packages are in $dist"
