"""Handle images outside Docker: an owner's archive, and our folder of layers, which nodes copy from each other."""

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
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import IO

from ...base.errors import NodeError
from ...base.observe_host import disk
from ...base.process import SYSTEM_PATH
from ...base.store import human, remove
from ...schema import paths
from ...schema.json_values import Json
from ...transfer import artifact
from . import docker

_MANIFEST = "manifest.json"
_TAG_FILES = ("index.json", "oci-layout", "repositories")  # loading these would move the owner's tags
_ZSTD = b"\x28\xb5\x2f\xfd"
_CHUNK = 4 * 2**20
_REMAKE_ADVICE = "Make it with `docker save`, for one image."


def _add_manifest(tar: tarfile.TarFile, entry: Json, tag: str) -> None:
    data = json.dumps([{"Config": entry["Config"], "Layers": entry["Layers"], "RepoTags": [tag]}]).encode()
    member = tarfile.TarInfo(_MANIFEST)
    member.size = len(data)
    tar.addfile(member, io.BytesIO(data))


def _only_image(manifest: bytes | None, where: object) -> Json:
    try:
        entries = [{"Config": each["Config"], "Layers": each["Layers"]} for each in json.loads(manifest or b"")]
    except (ValueError, LookupError, TypeError):
        raise NodeError(
            f"{where} is not an archive of an image: it has no readable {_MANIFEST}. {_REMAKE_ADVICE}"
        ) from None
    if len(entries) != 1:
        raise NodeError(f"{where} holds {len(entries)} images. {_REMAKE_ADVICE}")
    return entries[0]


def _link_target(member: tarfile.TarInfo) -> str:
    folder = posixpath.dirname(member.name) if member.issym() else ""
    return posixpath.normpath(posixpath.join(folder, member.linkname))


def _parts(entry: Json, files: Container[str], links: Mapping[str, str], where: object) -> list[str]:
    """Return the files that hold an image's configuration and layers. Raise an error if one is missing."""
    layers = entry["Layers"]
    if not layers or not isinstance(layers, list):
        raise NodeError(f"{where} lists no layers. {_REMAKE_ADVICE}")
    names = [posixpath.normpath(str(name)) for name in (entry["Config"], *layers)]
    parts = [links.get(name, name) for name in names]
    if missing := [name for name in parts[1:] if name not in files]:
        raise NodeError(
            f"{where} lacks {len(missing)} of the image's {len(layers)} layers, such as {missing[0]}. Docker saves "
            f"only the layers that it holds: pull the whole image, for the nodes' processor. {_REMAKE_ADVICE}"
        )
    if parts[0] not in files:
        raise NodeError(f"{where} lacks the image's configuration, {parts[0]}. {_REMAKE_ADVICE}")
    return parts


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """Open an archive, unpacking zstd. tarfile unpacks gzip, bzip2 and xz by itself."""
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
    """Copy an archive to `target`, with `tag` as the image's only name."""
    manifest, files, links = None, set(), {}
    try:
        with _opened(path) as file, tarfile.open(fileobj=file, mode="r|*") as source:
            out = tarfile.open(fileobj=target, mode="w|")  # noqa: SIM115 - a partial archive must get no end marker
            for member in source:
                content = source.extractfile(member) if member.isfile() else None
                name = posixpath.normpath(member.name)
                if name == _MANIFEST and content:
                    manifest = content.read()
                elif name not in _TAG_FILES:
                    out.addfile(member, content)
                if content:
                    files.add(name)
                elif member.issym() or member.islnk():
                    links[name] = _link_target(member)
            entry = _only_image(manifest, path)
            _parts(entry, files, links, path)
            _add_manifest(out, entry, tag)
            out.close()
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise NodeError(f"{path} is not a whole archive of an image ({error}). {_REMAKE_ADVICE}") from None


def _store_by_hash(content: IO[bytes], folder: Path, known: dict[str, Path]) -> tuple[str, int]:
    """Store a file under its hash. If another image has the same file, hard-link to that one."""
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
    """Store the configuration and layers from `docker save` in `folder`. Return the files and their manifest."""
    known, manifest = artifact.known_files(folder.parent), None
    stored: dict[str, tuple[str, int]] = {}
    links = {}  # before Docker 25, a layer that occurs twice is a link
    with tarfile.open(fileobj=saved, mode="r|") as source:
        for member in source:
            content = source.extractfile(member) if member.isfile() else None
            if member.issym():
                links[member.name] = _link_target(member)
            elif content and member.name == _MANIFEST:
                manifest = content.read()
            elif content:
                stored[member.name] = _store_by_hash(content, folder, known)
    where = "What `docker save` wrote"
    config, *layers = parts = [stored[name] for name in _parts(_only_image(manifest, where), stored, links, where)]
    files = {name: {"size": size, "sha256": name} for name, size in parts}
    for path in folder.iterdir():
        if path.name not in files:
            remove(path)
    return files, {"Config": config[0], "Layers": [name for name, _ in layers]}


def join(folder: Path, manifest: Json, tag: str, target: IO[bytes]) -> None:
    """Write the archive that `docker load` reads, as the reverse of `split`."""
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
    """Load a release's image into Docker if it is missing, as after a prune. `image` is from the receipt."""
    if is_loaded(image):
        return
    if obstacle := docker.obstacle():
        raise NodeError(obstacle)
    folder = paths.ARTIFACTS["images"] / image["folder"]
    found = artifact.receipt(folder)
    if not found or not artifact.intact(folder, found) or found["meta"]["tag"] != image["tag"]:
        raise NodeError(f"Docker no longer has {image['tag']}, and its copy in {folder} is not whole. Run site.yml.")
    with (folder / paths.RECEIPT).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Ray's head and the server start together
        if is_loaded(image):
            return
        require_room(sum(entry["size"] for entry in found["files"].values()), image["name"])
        with docker.piped(f"Could not load {image['name']} from {folder}.", "load", "--quiet", writing=True) as pipe:
            join(folder, image["manifest"], image["tag"], pipe)
        if not is_loaded(image):
            raise NodeError(f"Docker loaded {folder}, and {image['tag']} has other layers. Delete the folder.")
