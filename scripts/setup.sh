#!/usr/bin/env bash
# Installs the reference implementations that the checks and benchmarks compare against.
# Needs micromamba. Everything goes under $MODELFS_WORK; nothing is installed system-wide.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=${MODELFS_WORK:-$HOME/.cache/modelfs-dev}

# Two environments, because llama.cpp and PyTorch pin different MKL releases.
[ -d "$work/llama" ] || micromamba create -qy -p "$work/llama" -c conda-forge 'llama.cpp=8646=cpu*'
[ -d "$work/python" ] || micromamba create -qy -p "$work/python" -c conda-forge python=3.12 pip pytorch-cpu
"$work/python/bin/python" -m pip install -q -r "$here/requirements.txt"
