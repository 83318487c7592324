# Sourced from the repository's root by the scripts that install the default lock.

cache=/var/cache/gb10-lab
lock=roles/vllm_env/files/locks/vllm-$(sed -n 's/^vllm==//p' scripts/locks/vllm.in)-aarch64-py3.12.txt
export UV_SYSTEM_CERTS=1

# install_lock VENV PYTHON ARCH. The lock's hashes cover each version's wheels for every platform.
install_lock() {
    [ -x "$1/bin/python" ] || .venv/bin/uv venv --quiet --clear --python "$2" "$1"
    platform=
    [ "$3" != aarch64 ] || platform=--python-platform=aarch64-manylinux_2_39
    .venv/bin/uv pip sync --quiet --python "$1/bin/python" $platform --only-binary :all: --require-hashes "$lock"
    echo "Installed $lock for $3 in $1."
}

# offline SCRIPT ARGUMENT...: run a script of this folder with no network.
offline() {
    script=$1 && shift
    PYTHONPATH=collections:. unshare --net .venv/bin/python "tests/upstream/$script" "$@"
}
