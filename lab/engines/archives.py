"""Write wheels and tarballs whose bytes depend on their content alone."""

import base64
import gzip
import hashlib
import io
import platform
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path


def write_wheel(
    folder: Path,
    name: str,
    version: str,
    files: Mapping[str, bytes],
    requires: Sequence[str] = (),
    script: str | None = None,
) -> Path:
    """Write a wheel into `folder`. `script` is a console entry point, as in `name = module:function`."""
    stem = f"{name.replace('-', '_')}-{version}"
    info = f"{stem}.dist-info"
    pure = not any(content.startswith(b"\x7fELF") for content in files.values())
    tag = "py3-none-any" if pure else f"py3-none-manylinux_2_28_{platform.machine()}"
    members = dict(sorted(files.items()))
    members[f"{info}/METADATA"] = _lines(
        "Metadata-Version: 2.1",
        f"Name: {name}",
        f"Version: {version}",
        "Summary: Built for the gb10.cluster lab",
        *(f"Requires-Dist: {requirement}" for requirement in requires),
    )
    members[f"{info}/WHEEL"] = _lines(
        "Wheel-Version: 1.0", "Generator: gb10-lab", f"Root-Is-Purelib: {str(pure).lower()}", f"Tag: {tag}"
    )
    if script:
        members[f"{info}/entry_points.txt"] = _lines("[console_scripts]", script)
    record = [f"{member},sha256={_digest(content)},{len(content)}" for member, content in members.items()]
    members[f"{info}/RECORD"] = _lines(*record, f"{info}/RECORD,,")

    path = folder / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            entry = zipfile.ZipInfo(member)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def write_tarball(path: Path, top: str, files: Mapping[str, bytes]) -> None:
    """Write a gzipped tarball that holds `files` inside the one folder `top`."""
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as archive:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size = len(content)
            entry.mtime = 1_700_000_000  # make warns about files from 1970
            archive.addfile(entry, io.BytesIO(content))
    path.write_bytes(gzip.compress(plain.getvalue(), mtime=0))


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
