#!/usr/bin/env bash
# Builds the release archives of the commit that is checked out, in dist/ or the given folder.
# The version is the commit's tag, as `streamd version` prints it.
set -euo pipefail
out=${1:-$(dirname "$0")/../dist}
mkdir -p "$out"
out=$(cd "$out" && pwd)
cd "$(dirname "$0")/.."

version=$(git describe --tags --always --dirty)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
archives=()
for platform in linux/amd64 linux/arm64 darwin/amd64 darwin/arm64; do
	name=streamd-$version-${platform/\//-}
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -buildvcs=true -trimpath -ldflags=-s -o "$stage/$name" ./cmd/streamd
	cp -R README.md CHANGELOG.md LICENSE docs "$stage/$name"
	tar -C "$stage" -czf "$out/$name.tar.gz" "$name"
	archives+=("$name.tar.gz")
done
cd "$out"
shasum -a 256 "${archives[@]}" | tee SHA256SUMS
