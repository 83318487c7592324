"""An apt archive on the mirror, with packages that stand for DGX OS's kernel, module, driver, CUDA and Python."""

import hashlib
import json
import shutil
import tempfile
from email.utils import formatdate
from pathlib import Path

from lab import image
from lab.engines.store import cached
from lab.host import CACHE, run
from lab.owner import Owner

DRIVER, FIRST_KERNEL = "nvidia-driver-580-open", "6.17.0-1008"
_FWUPDMGR = Path(__file__).parents[1] / "standins" / "fwupdmgr.py"
OTHER_PYTHON, _ITS_SUITE = "3.11", "bookworm"
_PYTHONS_PLACES = {"python": ("usr/bin", "usr/lib", "etc"), "dev": ("usr/include", "usr/include/*-linux-gnu")}


def _unpack_other_python(folder: Path) -> None:
    """Fill `folder` with the trees of two packages: the interpreter, and its headers."""
    name, root = f"python{OTHER_PYTHON}", folder / "all"
    image.bootstrap(root, "--variant=extract", f"--include={name}-venv,lib{name}-dev", suite=_ITS_SUITE)
    for package, places in _PYTHONS_PLACES.items():
        for path in [path for place in places for path in root.glob(f"{place}/{name}")]:
            (target := folder / package / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
    shutil.rmtree(root)


class Archive:
    def __init__(self, owner: Owner) -> None:
        self._owner, self._folder = owner, owner.lab.mirror.files / "dgx"
        self._entries: dict[str, str] = {}
        self._folder.mkdir()

    def publish(self, name: str, version: str, depends: str = "", script: str = "", files: Path | None = None) -> None:
        """Offer this version of a package, with `script` as its postinst and the tree `files` as its content."""
        control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: lab\nDescription: {name}\n"
        control += f"Depends: {depends}\n" * bool(depends)
        package = self._folder / f"{name}_{version}.deb"
        with tempfile.TemporaryDirectory() as tree:
            if files:
                shutil.copytree(files, tree, symlinks=True, dirs_exist_ok=True)
            (meta := Path(tree, "DEBIAN")).mkdir()
            Path(tree).chmod(0o755)
            (meta / "control").write_text(control)
            (meta / "postinst").write_text(f"#!/bin/sh -e\n{script}\n")
            (meta / "postinst").chmod(0o755)
            run("dpkg-deb", "--root-owner-group", "-Znone", "--build", tree, package)
        data = package.read_bytes()
        place = f"Filename: {package.name}\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
        self._entries[name] = control + place
        index = "\n".join(self._entries.values()).encode()
        (self._folder / "Packages").write_bytes(index)
        listed = f" {hashlib.sha256(index).hexdigest()} {len(index)} Packages"
        (self._folder / "Release").write_text(f"Date: {formatdate(usegmt=True)}\nSHA256:\n{listed}\n")

    def kernel(self, version: str, with_module: bool = True) -> None:
        """Offer a kernel as Ubuntu does: a package of its own, on which a newer version of a meta package depends."""
        self.publish(image := f"linux-image-{version}-nvidia", "1")
        self.publish("linux-image-nvidia-hwe", version, image)
        if with_module:
            self.publish(module := f"linux-modules-nvidia-580-open-{version}-nvidia", "1")
            self.publish("linux-modules-nvidia-580-open-nvidia-hwe", version, module)

    def driver(self, version: str, first: str = "") -> None:
        """Offer a driver, whose version nvidia-smi then reports. Its script begins with `first`."""
        reported = json.dumps({"driver_version": version})
        self.publish(DRIVER, version, script=f"{first}\necho '{reported}' > /etc/nvidia-smi.json")

    def cuda(self, driver: str) -> None:
        """Offer a version of the driver that brings CUDA 13.1, as the lab's toolkit renumbered in a writable copy."""
        nvcc = """printf '#!/bin/sh\\n/usr/local/cuda/bin/nvcc "$@" | sed s/V13.0/V13.1/\\n' > /opt/cuda/bin/nvcc"""
        for node in self._owner.lab.nodes:
            self._owner.sh(node, "cp -rs /usr/local/cuda /opt/cuda")
        self._owner.set(spark_cuda_home="/opt/cuda")
        self._owner.play()
        self.publish(DRIVER, driver, "cuda-nvcc-13-1")
        self.publish("cuda-nvcc-13-1", "1", script=f"rm /opt/cuda/bin/nvcc; {nvcc}; chmod +x /opt/cuda/bin/nvcc")

    def python(self, driver: str) -> None:
        """Offer a version of the driver that gives the system another Debian's Python. netplan keeps its own."""
        name = f"python{OTHER_PYTHON}"
        script = f"""sed -i --follow-symlinks "1c #!$(realpath /usr/bin/python3)" /usr/sbin/netplan
ln -sf {name} /usr/bin/python3
{name} -m compileall -qq /usr/lib/{name}"""
        trees = cached(CACHE, name, [_ITS_SUITE, repr(_PYTHONS_PLACES)], _unpack_other_python)
        self.publish(name, "1", script=script, files=trees / "python")
        self.publish(f"{name}-dev", "1", files=trees / "dev")
        self.publish(f"{name}-venv", "1")
        self.publish(DRIVER, driver, name)

    def set_up_nodes(self) -> None:
        """Make this the nodes' only source, and install a first kernel and driver from it."""
        self.kernel(FIRST_KERNEL)
        self.driver("580.95.05")
        source = f"deb [trusted=yes] {self._owner.lab.mirror.url}/files/dgx/ /"
        names = f"linux-image-nvidia-hwe linux-modules-nvidia-580-open-nvidia-hwe {DRIVER}"
        script = f"echo '{source}' > /etc/apt/sources.list && apt-get update && apt-get -y install {names}"
        for node in self._owner.lab.nodes:
            self._owner.sh(node, f"{script} && touch /usr/bin/fwupdmgr && chmod +x /usr/bin/fwupdmgr")
            self._owner.lab.exec(node, "tee", "/usr/bin/fwupdmgr", stdin=_FWUPDMGR.read_text())
