#!/usr/bin/env bash
# Runs every fuzz target, or those of the packages named, one for each core at a time.
# Go saves an input that fails under the package's testdata/fuzz, where it becomes a test.
#   scripts/fuzz.sh [DURATION [PACKAGE...]]
set -euo pipefail
cd "$(dirname "$0")/.."
duration=${1:-5m}
packages=("${@:2}")
go test -list '^Fuzz' "${packages[@]:-./...}" |
	awk '/^Fuzz/ { targets[n++] = $1 } /^ok/ { while (n) print $2, targets[--n] }' |
	xargs -L 1 -P "$(getconf _NPROCESSORS_ONLN)" bash -c '
		log=$(go test "$1" -run "^$" -fuzz "^$2\$" -fuzztime "$0" -fuzzminimizetime 1x -parallel 1 2>&1) || { echo "$log"; exit 1; }
		echo "$1 $2: $(grep execs: <<<"$log" | tail -1)"' "$duration"
