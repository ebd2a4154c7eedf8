#!/usr/bin/env bash
# 64 readers check every byte while sources are replaced and truncated and readers are killed.
#   scripts/soak.sh [DURATION]
set -euo pipefail
cd "$(dirname "$0")/.."
go test ./cmd/modelfs -count 1 -timeout 0 -v -run '^TestSoak$' -soak "${1:-5m}"
