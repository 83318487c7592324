#!/bin/sh
# As aarch64 code under qemu-user: install the default lock, run the kernel check and the drift module on it, and
# rehearse the default arguments and each preset's.
# Needs root, Debian or Ubuntu, and micromamba. Keeps about 10 GB for the next run.
set -eu
cd "$(dirname "$0")/../.."

. tests/upstream/default-lock.sh
python=$(PYTHONPATH=. .venv/bin/python tests/upstream/emulated_python.py)
venv=$cache/emulated-aarch64
[ "$(readlink -f "$venv/bin/python")" = "$python" ] || rm -rf "$venv"

install_lock "$venv" "$python" aarch64
offline real_modules.py "$python" "$venv" "$lock"
offline real_rehearsal.py --forks-only "$venv/bin/python"
