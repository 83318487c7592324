#!/bin/sh
# Install the default lock for a Spark, then give the sample inventory's serve arguments and the presets to that
# vLLM's parser and rehearse with it.
# Usage: verify-default.sh [--parser-only] [RECIPE...], with absolute paths of recipes or folders for the parser.
# --parser-only installs for this machine alone, and does not rehearse.
# Needs root and Python 3.12. Keeps about 17 GB for the next run.
set -eu
cd "$(dirname "$0")/../.."

cache=/var/cache/gb10-lab
lock=roles/vllm_env/files/locks/vllm-$(sed -n 's/^vllm==//p' scripts/locks/vllm.in)-aarch64-py3.12.txt
export UV_SYSTEM_CERTS=1
spark=aarch64
[ "${1:-}" != --parser-only ] || { spark= && shift; }

# The lock's hashes cover each version's wheels for every platform, so it also serves the machine we are on.
for arch in $(printf '%s\n' $spark "$(uname -m)" | uniq); do
    venv=$cache/default-$arch
    [ -x "$venv/bin/python" ] || .venv/bin/uv venv --quiet --python 3.12 "$venv"
    platform=
    [ "$arch" != aarch64 ] || platform=--python-platform=aarch64-manylinux_2_39
    .venv/bin/uv pip sync --quiet --python "$venv/bin/python" $platform --only-binary :all: --require-hashes "$lock"
    echo "Installed $lock for $arch in $venv."
done

plan=$(.venv/bin/gb10 plan -i inventories/spark-pair --json)
candidates=$(printf '%s' "$plan" | .venv/bin/python tests/upstream/candidates.py "$@")
printf '%s' "$candidates" | PYTHONPATH=collections VLLM_NO_USAGE_STATS=1 \
    unshare --net "$cache/default-$(uname -m)/bin/python" tests/upstream/real_parser.py
[ -n "$spark" ] || exit 0
PYTHONPATH=collections:. unshare --net .venv/bin/python tests/upstream/real_rehearsal.py "$cache/default-$(uname -m)/bin/python"
