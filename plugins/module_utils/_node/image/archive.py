"""Images outside Docker: an owner's archive, and our folder of layers, which nodes copy from each other."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import io
import json
import lzma
import os
import posixpath
import subprocess
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from .. import artifact, paths
from ..errors import NodeError
from ..observe_host import disk
from ..process import SYSTEM_PATH
from ..store import Json, human, remove
from . import docker

_MANIFEST = "manifest.json"
_NAMING = ("index.json", "oci-layout", "repositories")  # loading these would move the owner's tags
_ZSTD = b"\x28\xb5\x2f\xfd"
_CHUNK = 4 * 2**20
_REMAKE = "Make it with `docker save`, for one image."


def _add_manifest(tar: tarfile.TarFile, entry: Json, tag: str) -> None:
    data = json.dumps([{"Config": entry["Config"], "Layers": entry["Layers"], "RepoTags": [tag]}]).encode()
    member = tarfile.TarInfo(_MANIFEST)
    member.size = len(data)
    tar.addfile(member, io.BytesIO(data))


def _only_image(manifest: bytes | None, where: object) -> Json:
    try:
        entries = [{"Config": each["Config"], "Layers": each["Layers"]} for each in json.loads(manifest or b"")]
    except (ValueError, LookupError, TypeError):
        raise NodeError(f"{where} is not an archive of an image: it has no readable {_MANIFEST}. {_REMAKE}") from None
    if len(entries) != 1:
        raise NodeError(f"{where} holds {len(entries)} images. {_REMAKE}")
    return entries[0]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """tarfile unpacks gzip, bzip2 and xz by itself."""
    with path.open("rb") as file:
        if file.peek(4)[:4] != _ZSTD:
            yield file
            return
        try:
            child = subprocess.Popen(["zstd", "-dcq", "--", path], stdout=subprocess.PIPE, env={"PATH": SYSTEM_PATH})
        except FileNotFoundError:
            raise NodeError(f"{path} is packed with zstd, which is not installed. Install it.") from None
        with child:
            assert child.stdout is not None
            yield child.stdout


def retag(path: Path, target: IO[bytes], tag: str) -> None:
    """Write an archive again with `tag` as its only name."""
    manifest = None
    try:
        with _opened(path) as file, tarfile.open(fileobj=file, mode="r|*") as source:
            out = tarfile.open(fileobj=target, mode="w|")  # noqa: SIM115 - half an archive must not get an ending
            for member in source:
                content = source.extractfile(member) if member.isfile() else None
                name = posixpath.normpath(member.name)
                if name == _MANIFEST and content:
                    manifest = content.read()
                elif name not in _NAMING:
                    out.addfile(member, content)
            _add_manifest(out, _only_image(manifest, path), tag)
            out.close()
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise NodeError(f"{path} is not a whole archive of an image ({error}). {_REMAKE}") from None


def _store(content: IO[bytes], folder: Path, known: dict[str, Path]) -> tuple[str, int]:
    """Keep a file under its hash. One that another image has is shared with it."""
    partial, checksum = folder / ".partial", hashlib.sha256()
    with partial.open("wb") as file:
        while chunk := content.read(_CHUNK):
            checksum.update(chunk)
            file.write(chunk)
    name, size = checksum.hexdigest(), partial.stat().st_size
    if name in known and not (folder / name).exists():
        os.link(known[name], folder / name)
    if (folder / name).exists():
        partial.unlink()
    else:
        partial.rename(folder / name)
    return name, size


def split(saved: IO[bytes], folder: Path) -> tuple[dict[str, Json], Json]:
    """Keep the configuration and the layers from `docker save`. Returns the files, and which of them is which."""
    known, manifest = artifact.known_files(folder.parent), None
    stored: dict[str, tuple[str, int]] = {}
    links = {}  # before Docker 25, a layer that occurs twice is a link
    with tarfile.open(fileobj=saved, mode="r|") as source:
        for member in source:
            content = source.extractfile(member) if member.isfile() else None
            if member.issym():
                links[member.name] = posixpath.normpath(f"{posixpath.dirname(member.name)}/{member.linkname}")
            elif content and member.name == _MANIFEST:
                manifest = content.read()
            elif content:
                stored[member.name] = _store(content, folder, known)
    entry = _only_image(manifest, "What `docker save` wrote")
    config, *layers = parts = [stored[links.get(name, name)] for name in (entry["Config"], *entry["Layers"])]
    files = {name: {"size": size, "sha256": name} for name, size in parts}
    for path in folder.iterdir():
        if path.name not in files:
            remove(path)
    return files, {"Config": config[0], "Layers": [name for name, _ in layers]}


def join(folder: Path, manifest: Json, tag: str, target: IO[bytes]) -> None:
    """The reverse of `split`: what `docker load` reads."""
    with tarfile.open(fileobj=target, mode="w|", dereference=True) as out:
        for name in dict.fromkeys([manifest["Config"], *manifest["Layers"]]):
            out.add(folder / name, name)
        _add_manifest(out, manifest, tag)


def require_room(size: int, what: str) -> None:
    place = disk(docker.root())
    if size > place["free"]:
        raise NodeError(
            f"Docker needs {human(size)} for {what}, and {place['mount']} has {human(place['free'])} free. "
            "Free some space and run again."
        )


def is_loaded(image: Json) -> bool:
    return bool(docker.layers(image["tag"]) == image["layers"])


def ensure_loaded(image: Json) -> None:
    """Give Docker a release's image, again if it was pruned. `image` is from the receipt."""
    if is_loaded(image):
        return
    if obstacle := docker.obstacle():
        raise NodeError(obstacle)
    folder = paths.ARTIFACTS["images"] / image["folder"]
    found = artifact.receipt(folder)
    if not found or not artifact.intact(folder, found) or found["meta"]["tag"] != image["tag"]:
        raise NodeError(f"Docker no longer has {image['tag']}, and its copy in {folder} is not whole. Run site.yml.")
    with (folder / artifact.RECEIPT).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Ray's head and the server start together
        if is_loaded(image):
            return
        require_room(sum(entry["size"] for entry in found["files"].values()), image["name"])
        with docker.piped(f"Could not load {image['name']} from {folder}.", "load", "--quiet", writing=True) as pipe:
            join(folder, image["manifest"], image["tag"], pipe)
        if not is_loaded(image):
            raise NodeError(f"Docker loaded {folder}, and {image['tag']} has other layers. Delete the folder.")
