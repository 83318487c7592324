#!/bin/sh
# Fill .venv with the pinned development tools and an editable install of this checkout.
set -eu
cd "$(dirname "$0")/.."

stamp=.venv/.gb10-setup
wanted=$({ pwd -P; cat pyproject.toml scripts/constraints.txt; } | sha256sum)
if [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && [ -x .venv/bin/python ]; then
    exit 0
fi

missing=
python3 -c 'import ensurepip, venv' 2>/dev/null || missing="python3 python3-venv ca-certificates"
command -v git >/dev/null || missing="$missing git"
command -v ssh >/dev/null || missing="$missing openssh-client"
if [ -n "$missing" ]; then
    echo "Installing $missing"
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 $missing
fi

if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "Python 3.11 or newer is needed, and python3 is $(python3 --version). Put a newer one first on PATH." >&2
    exit 1
fi

echo "Filling .venv"
# A venv that was moved or copied keeps scripts that point at its old place.
grep -qsF "$(pwd -P)/.venv/" .venv/bin/pip && .venv/bin/pip --version >/dev/null 2>&1 || python3 -m venv --clear .venv
.venv/bin/pip install --quiet --disable-pip-version-check --constraint scripts/constraints.txt --editable '.[dev]'
echo "$wanted" >"$stamp"
