#!/bin/sh
# Fill .venv with the pinned development tools and an editable install of this checkout.
# GB10_PYTHON chooses the Python. Without it .venv keeps the one that it has, and a new .venv gets the
# distribution's if that is new enough, else python3: Ansible takes a quarter longer on a build without optimisation.
set -eu
cd "$(dirname "$0")/.."

usual=python3
if /usr/bin/python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    usual=/usr/bin/python3
fi
python=${GB10_PYTHON:-$usual}
identity='import os, sys; print(os.path.realpath(sys.base_prefix), sys.version)'
chosen=
if [ -n "${GB10_PYTHON:-}" ] && ! chosen=$("$python" -c "$identity"); then
    echo "GB10_PYTHON is $python, which does not run. Give the name or path of a Python 3.11 or newer." >&2
    exit 1
fi
suits() {
    has=$(.venv/bin/python -c "$identity" 2>/dev/null) && [ "$has" = "${chosen:-$has}" ]
}

stamp=.venv/.gb10-setup
wanted=$({ pwd -P; cat galaxy.yml pyproject.toml scripts/constraints.txt; } | sha256sum)
if [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && suits; then
    exit 0
fi

# A .venv that stays needs no other Python.
if [ -z "${GB10_PYTHON:-}" ] && suits; then
    python=$(readlink -f .venv/bin/python)
fi

missing=
if ! "$python" -c 'import ensurepip, venv' 2>/dev/null; then
    if [ "$python" != python3 ]; then
        echo "$python cannot make a venv. Install its venv module, such as the package python3.13-venv." >&2
        exit 1
    fi
    missing="python3 python3-venv ca-certificates"
fi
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

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "Python 3.11 or newer is needed, and $python is $("$python" --version). Name a newer one in GB10_PYTHON." >&2
    exit 1
fi

echo "Filling .venv"
# A venv that was moved or copied keeps scripts that point at its old place.
if ! { suits && grep -qsF "$(pwd -P)/.venv/" .venv/bin/pip && .venv/bin/pip --version >/dev/null 2>&1; }; then
    "$python" -m venv --clear .venv
fi
.venv/bin/pip install --quiet --disable-pip-version-check --constraint scripts/constraints.txt --editable '.[dev]'
echo "$wanted" >"$stamp"
