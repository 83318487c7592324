"""Print the path of a program that runs an aarch64 Python 3.12 under qemu-user. What it needs is fetched once."""

import shlex
import shutil
import sys
from pathlib import Path

from lab import host, image
from lab.engines.engine import EngineError
from lab.engines.store import cached, run

LIBRARIES = "libc6,libstdc++6,libgomp1,zlib1g,libnuma1"
PYTHON = "python=3.12"
GLIBC = "2.39"  # a Spark's
# The kernel is never told about qemu. Python takes its own path from argv[0], so its children come through here too.
WRAPPER = '#!/bin/sh\nexec {qemu} -cpu neoverse-n1 -L {root} -0 "$0" "$(readlink -f "$0")-aarch64" "$@"\n'


def unpack_debian(folder):
    host.install_tools()
    image.bootstrap(folder / "qemu", "--variant=extract", "--include=qemu-user")
    image.bootstrap(folder / "root", "--variant=extract", f"--include={LIBRARIES}", "--architectures=arm64")
    if not (folder / "root/lib").exists():  # programs name their loader under /lib
        (folder / "root/lib").symlink_to("usr/lib")


def install_python(folder, wrapper):
    create = ["create", "--yes", "--quiet", "--platform=linux-aarch64", "--override-channels", "--channel=conda-forge"]
    run("env", f"CONDA_OVERRIDE_GLIBC={GLIBC}", "micromamba", *create, f"--prefix={folder}/python", PYTHON)
    python = folder / "python/bin/python3.12"
    python.rename(f"{python}-aarch64")
    python.write_text(wrapper)
    python.chmod(0o755)


def prepare() -> Path:
    host.require_root()
    if not shutil.which("micromamba"):
        raise host.LabError("the aarch64 Python comes from conda-forge, so put micromamba on the PATH and run again")
    debian = cached(host.CACHE, "arm-debian", [image.SUITE, LIBRARIES], unpack_debian)
    qemu, root = (shlex.quote(str(debian / name)) for name in ("qemu/usr/bin/qemu-aarch64", "root"))
    wrapper = WRAPPER.format(qemu=qemu, root=root)
    folder = cached(host.CACHE, "arm-python", [PYTHON, GLIBC, wrapper], lambda into: install_python(into, wrapper))
    return folder / "python/bin/python3.12"


if __name__ == "__main__":
    try:
        print(prepare())
    except (host.LabError, EngineError) as error:
        sys.exit(f"There is no emulated Python: {error}")
