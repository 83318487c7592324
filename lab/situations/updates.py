"""An apt archive on the mirror, with stand-ins for DGX OS's kernel, module, driver, firmware, CUDA and Python."""

import hashlib
import itertools
import json
import shutil
import tempfile
from collections.abc import Mapping
from email.utils import formatdate
from pathlib import Path

from lab import image
from lab.engines.store import cached
from lab.host import CACHE, run
from lab.owner import Owner

DRIVER, FIRST_KERNEL = "nvidia-driver-580-open", "6.17.0-1008-nvidia"
FLASHER, _COMMON = "nvidia-spark-mlnx-firmware-manager", "nvidia-kernel-common-580"
_STANDINS = {"fwupdmgr": "fwupdmgr.py", "update-grub": "update_grub.py"}
# Not named after its package, so that only dpkg leads to it. A flash lasts for as long as FLASH_HOLD exists.
FLASH_UNIT, FLASH_HOLD, FLASH_LOG = "lab-flash.service", "/etc/lab-flash-hold", "/var/log/lab-flash"
_FLASH_SERVICE = f"""[Service]
Type=oneshot
ExecStart=sh -c 'echo begun >> {FLASH_LOG}; while [ -e {FLASH_HOLD} ]; do sleep 0.2; done; echo ended >> {FLASH_LOG}'
[Unit]
After=multi-user.target
[Install]
WantedBy=multi-user.target
"""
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
    def __init__(self, owner: Owner, name: str = "dgx") -> None:
        self._owner, self._folder = owner, owner.lab.mirror.files / name
        self.source = f"deb [trusted=yes] {owner.lab.mirror.url}/files/{name}/ /"
        self._entries: dict[str, str] = {}
        self._driver, self._kernel = "", ""  # the newest driver, and the kernel whose module follows it
        self._builds = itertools.count(1)  # the meta packages' versions
        self._folder.mkdir()

    def publish(
        self,
        name: str,
        version: str,
        depends: str = "",
        script: str = "",
        files: Path | Mapping[str, str] | None = None,
    ) -> None:
        """Offer this version of a package, with `script` as its postinst. `files` is a tree, or texts by path."""
        control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: lab\nDescription: {name}\n"
        control += f"Depends: {depends}\n" * bool(depends)
        package = self._folder / f"{name}_{version}.deb"
        with tempfile.TemporaryDirectory() as tree:
            if isinstance(files, Path):
                shutil.copytree(files, tree, symlinks=True, dirs_exist_ok=True)
            else:
                for path, text in (files or {}).items():
                    Path(tree, path).parent.mkdir(parents=True, exist_ok=True)
                    Path(tree, path).write_text(text)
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

    def _module(self) -> None:
        """Offer the kernel's module for the driver. As on Ubuntu, no later driver can be installed beside it."""
        module = f"linux-modules-nvidia-580-open-{self._kernel}"
        depends = f"linux-image-{self._kernel}, {_COMMON} (>= {self._driver}), {_COMMON} (<= {self._driver})"
        listed = {f"usr/lib/modules/{self._kernel}/modules.dep": "kernel/nvidia-580-open/nvidia.ko:\n"}
        self.publish(module, self._driver, depends, files=listed)
        self.publish(
            "linux-modules-nvidia-580-open-nvidia-hwe", str(next(self._builds)), f"{module} (= {self._driver})"
        )

    def kernel(self, release: str, with_module: bool = True) -> None:
        """Offer a kernel as Ubuntu does: a package of its own, on which a newer version of a meta package depends."""
        self.publish(
            image := f"linux-image-{release}", "1", script="update-grub", files={f"boot/vmlinuz-{release}": ""}
        )
        self.publish("linux-image-nvidia-hwe", str(next(self._builds)), image)
        if with_module:
            self._kernel = release
            self._module()

    def driver(self, version: str, first: str = "", also: str = "") -> None:
        """Offer a driver, whose version nvidia-smi then reports. Its script begins with `first`, and it needs `also`.

        Only the last kernel that was offered with a module gets one for this driver.
        """
        self._driver, reported = version, json.dumps({"driver_version": version})
        self.publish(_COMMON, version)
        depends = ", ".join(filter(None, [f"{_COMMON} (= {version})", also]))
        self.publish(DRIVER, version, depends, f"{first}\necho '{reported}' > /etc/nvidia-smi.json")
        if self._kernel:
            self._module()

    def firmware_manager(self) -> None:
        """Offer the package whose service "flashes" the ConnectX-7, when it is installed and at every boot."""
        script = f"systemctl daemon-reload; systemctl enable {FLASH_UNIT}; systemctl start --no-block {FLASH_UNIT}"
        unit = {f"usr/lib/systemd/system/{FLASH_UNIT}": _FLASH_SERVICE}
        self.publish(FLASHER, "6.0.1-1", script=script, files=unit)

    def cuda(self, driver: str) -> None:
        """Offer a version of the driver that brings CUDA 13.1, as the lab's toolkit renumbered in a writable copy."""
        nvcc = """printf '#!/bin/sh\\n/usr/local/cuda/bin/nvcc "$@" | sed s/V13.0/V13.1/\\n' > /opt/cuda/bin/nvcc"""
        for node in self._owner.lab.nodes:
            self._owner.sh(node, "cp -rs /usr/local/cuda /opt/cuda")
        self._owner.set(spark_cuda_home="/opt/cuda")
        self._owner.play()
        self.driver(driver, also="cuda-nvcc-13-1")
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
        self.driver(driver, also=name)

    def set_up_nodes(self, kernel: str = FIRST_KERNEL) -> None:
        """Make this the nodes' only source, and install a first kernel and driver from it."""
        self.driver("580.95.05")
        self.kernel(kernel)
        names = f"linux-image-nvidia-hwe linux-modules-nvidia-580-open-nvidia-hwe {DRIVER}"
        for node in self._owner.lab.nodes:
            for program, file in _STANDINS.items():
                text = (Path(__file__).parents[1] / "standins" / file).read_text()
                self._owner.lab.exec(
                    node, "sh", "-c", f"cat > /usr/bin/{program}; chmod +x /usr/bin/{program}", stdin=text
                )
            self._owner.sh(
                node, f"echo GRUB_DEFAULT=0 > /etc/default/grub; echo '{self.source}' > /etc/apt/sources.list"
            )
            self._owner.sh(node, f"apt-get update && apt-get -y install {names}")
