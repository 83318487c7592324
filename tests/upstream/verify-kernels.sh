#!/bin/sh
# Judge real aarch64 wheels and compare with their known verdicts. Keeps about 2 GB in the given folder.
set -eu
cd "$(dirname "$0")/../.."
wheels=${1:-/var/cache/gb10-lab/wheels}

# expect PACKAGE VERSION DRIVER KINDS: KINDS are the kinds of problem, in order, or "fits".
expect() {
    ls "$wheels/$1-$2"-*aarch64.whl >/dev/null 2>&1 ||
        .venv/bin/python -m pip download --quiet --no-deps --only-binary :all: --python-version 3.12 --dest "$wheels" \
            --platform manylinux2014_aarch64 $(seq -f '--platform=manylinux_2_%g_aarch64' 17 39) "$1==$2"
    found=$(.venv/bin/gb10 kernels "$wheels/$1-$2"-*aarch64.whl --driver-cuda "$3" --json | .venv/bin/python -c '
import json, sys
print(*sorted({problem["kind"] for problem in json.load(sys.stdin)["problems"]}) or ["fits"])')
    echo "$1 $2 on a CUDA $3 driver: $found"
    [ "$found" = "$4" ] || { echo "Expected: $4" >&2 && exit 1; }
}

expect vllm 0.11.2 13.0 "arch_locked cudart"
expect vllm 0.18.0 13.0 "arch_locked cudart"
expect vllm 0.34.0 13.0 fits
expect vllm 0.35.0 13.0 ptx_too_new
expect vllm 0.35.0 13.2 fits
expect torch 2.14.0 13.0 fits
expect nvidia_nccl_cu13 2.30.7 13.0 fits
