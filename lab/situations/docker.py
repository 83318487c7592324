"""Debian's Docker engine on a node, and images that are made there from the node's own files."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.cluster import Lab
from lab.layout import GATEWAY, MIRROR_PORT, MIRROR_URL

REGISTRY = f"{GATEWAY}:{MIRROR_PORT}"
# A node cannot change the kernel's forwarding or load its modules.
_DAEMON = {"iptables": False, "ip-forward": False, "bridge": "none", "insecure-registries": [REGISTRY]}
_INSTALL = """
mkdir -p /etc/docker && cat >/etc/docker/daemon.json
apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends docker.io docker-cli
"""
# The smallest system that has a shell and Python. As in real images, only root may enter /root.
_SYSTEM = r"""
mkdir -p "$root"/usr/bin "$root"/usr/lib "$root"/usr/lib64 "$root"/etc "$root"/workspace
mkdir -m 700 "$root"/root && mkdir -m 1777 "$root"/tmp
for name in bin lib lib64; do ln -s usr/$name "$root"/$name; done
echo 'root:x:0:0:root:/root:/bin/bash' >"$root"/etc/passwd && echo 'root:x:0:' >"$root"/etc/group
cd /usr/bin
programs="bash dash sh env cat chmod cp find head id ls lscpu mkdir rm sed sleep touch uname python3 python3.[0-9][0-9]"
cp -a $programs "$root"/usr/bin
cp -a /usr/lib/python3.[0-9]* "$root"/usr/lib && rm -r "$root"/usr/lib/python3.*/config-*
more=$(ls /usr/lib/*/libstdc++.so.6 /usr/lib/*/libnuma.so.1 /usr/lib/*/libgomp.so.1 /usr/lib/*/libdl.so.2 \
    /usr/lib/*/librt.so.1 /usr/lib/*/libpthread.so.0 /usr/lib/*/libutil.so.1)
needed=$(ldd $programs $more /usr/lib/python3.*/lib-dynload/*.so | grep -v ':$' | grep -o '/[^ ]*' | sort -u)
cp -L --parents $needed $more "$root"
"""
_MAKE = rf"""
set -e
tag=$1 venv=$2 index=$3 requirements=$4 overrides=$5 && shift 5
root=$(mktemp -d /var/tmp/image.XXXXXX) && trap 'rm -rf "$root" "$root.tools"' EXIT && chmod 755 "$root"
{_SYSTEM}
python3 -m venv --without-pip "$root.tools" && wheel=$(ls /usr/share/python-wheels/pip-*.whl)
"$root.tools/bin/python" "$wheel/pip" install -q --no-cache-dir --index-url "$index" --trusted-host {GATEWAY} uv
export UV_CACHE_DIR="$root.tools/cache" UV_DEFAULT_INDEX="$index"
"$root.tools/bin/uv" venv -q --relocatable --python /usr/bin/python3 "$root$venv"
echo "$overrides" >"$root.tools/overrides"
"$root.tools/bin/uv" pip install -q --python "$root$venv" --overrides "$root.tools/overrides" $requirements
sed -i "1,3c #!$venv/bin/python" $(grep -lI "^'''exec'" "$root$venv"/bin/*)
printf '#!/bin/bash\necho Welcome\nexport PATH=%s/bin:$PATH FROM_ENTRY_POINT=yes\nexec "$@"\n' "$venv" >"$root/enter.sh"
chmod +x "$root/enter.sh"
tar -c --remove-files -C "$root" $(ls "$root") | docker import --change 'WORKDIR /workspace' "$@" - "$tag"
"""


def install(lab: Lab) -> None:
    """Give every Spark a running Docker, as DGX OS does."""

    def on(node: str) -> None:
        lab.exec(node, "sh", "-ec", _INSTALL, stdin=json.dumps(_DAEMON))

    with ThreadPoolExecutor() as pool:
        list(pool.map(on, lab.nodes))


def make_image(
    lab: Lab, tag: str, venv: str, requirements: Sequence[str], changes: Sequence[str], overrides: Sequence[str] = ()
) -> None:
    """Make an image on spark1. `changes` are Dockerfile lines; /enter.sh can be its entry point."""
    options = [f"--change={line}" for line in changes]
    given = [tag, venv, f"{MIRROR_URL}/simple", " ".join(requirements), "\n".join(overrides)]
    lab.exec("spark1", "sh", "-c", _MAKE, "make-image", *given, *options)


def compile_libcuda(folder: Path, cuda: int, status: int = 0) -> None:
    """Make a stand-in for libcuda.so.1, of a version such as 13040, whose cuInit returns `status`."""
    source = f"int cuInit(int flags) {{ return {status}; }} int cuDriverGetVersion(int *v) {{ *v = {cuda}; return 0; }}"
    folder.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(folder / "libcuda.so.1")]
    subprocess.run(command, input=source, text=True, check=True)


def add_forward_driver(lab: Lab, tag: str, cuda: int) -> None:
    """Give an image on spark1 such a stand-in, where NVIDIA's images have their driver for forward compatibility."""
    compile_libcuda(lab.mirror.files, cuda)
    script = """
    cd "$(mktemp -d)" && curl -sf --create-dirs -o usr/local/cuda/compat/lib.real/libcuda.so.1 "$1"
    chmod -R a+rX usr && made=$(docker create "$0") && tar -c usr | docker cp - "$made:/"
    docker commit "$made" "$0" && docker rm "$made"
    """
    lab.exec("spark1", "sh", "-ec", script, tag, f"{MIRROR_URL}/files/libcuda.so.1")


def publish(lab: Lab, tag: str, name: str) -> str:
    """Move an image from spark1 to the mirror's registry as `name`, such as `lab/vllm:1`, and return its reference."""
    folder = lab.mirror.registry.joinpath(*name.split(":"))
    folder.mkdir(parents=True)
    lab.exec("spark1", "sh", "-ec", 'docker save -o /var/lib/docker/published.tar "$0" && docker rmi "$0"', tag)
    archive = lab.folder / "nodes/spark1/docker/published.tar"
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    archive.unlink()
    return f"{REGISTRY}/{name}"
