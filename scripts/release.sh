#!/usr/bin/env bash
# Builds static binaries for Linux and macOS, and .deb packages, into dist/. It publishes nothing.
#   scripts/release.sh [VERSION]
set -euo pipefail
cd "$(dirname "$0")/.."
MODELFS_VERSION=${1:-} go run github.com/goreleaser/goreleaser/v2@v2.17.0 release --snapshot --clean
