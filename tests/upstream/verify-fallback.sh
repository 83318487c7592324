#!/bin/sh
# Apply the CUTLASS FP8 fallback, twice, to real aarch64 wheels of vLLM. Keeps the two wheels in the given folder.
set -eu
cd "$(dirname "$0")/../.."
wheels=${1:-/var/cache/gb10-lab/wheels}

for version in 0.18.0 0.34.0; do
    ls "$wheels/vllm-$version"-*aarch64.whl >/dev/null 2>&1 ||
        .venv/bin/python -m pip download --quiet --no-deps --only-binary :all: --python-version 3.12 --dest "$wheels" \
            --platform manylinux2014_aarch64 $(seq -f '--platform=manylinux_2_%g_aarch64' 17 39) "vllm==$version"
done
.venv/bin/python tests/upstream/real_fallback.py "$wheels"/vllm-0.18.0-*aarch64.whl "$wheels"/vllm-0.34.0-*aarch64.whl
