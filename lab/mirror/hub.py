"""The read-only part of the Hugging Face Hub's API, over folders of plain files."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lab.mirror import xet
from lab.mirror.digests import Digests
from lab.mirror.reply import Reply, as_json

_MODEL = r"(?P<model>\w[\w.-]*/\w[\w.-]*)"
_API = re.compile(
    rf"/api/models/{_MODEL}(?:/(?P<action>revision|tree|xet-read-token)/(?P<revision>[^/]+)(?:/(?P<path>.*))?)?"
)
_RESOLVE = re.compile(rf"/{_MODEL}/(?P<action>resolve)/(?P<revision>[^/]+)/(?P<path>.+)")
_LFS_SUFFIXES = (".safetensors", ".bin", ".gguf", ".pt", ".pth", ".onnx", ".model")
_LFS_SIZE = 10_000_000


@dataclass(frozen=True)
class _Blob:
    """A file as git knows it. For a large one git holds only a pointer, and `oid` is the pointer's."""

    path: Path
    size: int
    oid: str
    sha256: str = ""
    xet: str = ""
    pointer_size: int = 0

    def lfs(self, hash_key: str) -> dict[str, Any]:
        details = {hash_key: self.sha256, "size": self.size, "pointerSize": self.pointer_size}
        return {"lfs": details} if self.sha256 else {}

    def masked(self) -> _Blob:
        return replace(self, sha256="*" * len(self.sha256), xet="*" * len(self.xet))


def _git_oid(content: bytes, traits: Collection[str] = ()) -> str:
    return hashlib.new("sha256" if "sha256" in traits else "sha1", b"blob %d\0%b" % (len(content), content)).hexdigest()


def _error(status: int, code: str, message: str) -> Reply:
    return as_json({"error": message}, status, {"X-Error-Message": message, "X-Error-Code": code})


def _tree(blobs: Mapping[str, _Blob], folder: str, *, recursive: bool) -> Reply:
    prefix = f"{folder.strip('/')}/".lstrip("/")
    entries: dict[str, dict[str, Any]] = {}
    for name, blob in blobs.items():
        if not name.startswith(prefix):
            continue
        parts = name.removeprefix(prefix).split("/")
        for depth in range(1, (len(parts) if recursive else 1) + 1):
            path = prefix + "/".join(parts[:depth])
            if path == name:
                entries[path] = {"type": "file", "oid": blob.oid, "size": blob.size, "path": path, **blob.lfs("oid")}
                entries[path] |= {"xetHash": blob.xet} if blob.xet else {}
            else:
                entries[path] = {"type": "directory", "oid": _git_oid(path.encode()), "size": 0, "path": path}
    return as_json(list(entries.values())) if entries else _error(404, "EntryNotFound", "Entry not found")


class Hub:
    """Each model has one commit, whose id follows from its files. A dropped folder hides a model of its name.

    In a model's folder, `.token` gates it, and `.traits` may hold the words `sha256` (git's newer object format) and
    `xet-v2` (large files have a Xet hash alone).
    """

    def __init__(self, url: str, models: Mapping[str, Path], dropped: Path, digests: Digests) -> None:
        self._url = url
        self._models = models
        self._dropped = dropped
        self._digests = digests
        self._xet = xet.Storage(url)

    def _blob(self, path: Path, traits: Collection[str]) -> _Blob:
        size = path.stat().st_size
        if size < _LFS_SIZE and path.suffix not in _LFS_SUFFIXES:
            return _Blob(path, size, _git_oid(path.read_bytes(), traits))
        sha256 = self._digests.sha256(path)
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256}\nsize {size}\n".encode()
        shown = "" if "xet-v2" in traits else sha256
        return _Blob(path, size, _git_oid(pointer, traits), shown, self._xet.add(path, sha256), len(pointer))

    def _blobs(self, folder: Path, traits: Collection[str]) -> dict[str, _Blob]:
        files = {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*")) if path.is_file()}
        ours = re.compile(r"\.token$|\.traits$|\.cache/")
        return {name: self._blob(path, traits) for name, path in files.items() if not ours.match(name)}

    def _file(self, model: str, commit: str, blob: _Blob) -> Reply:
        headers = {"X-Repo-Commit": commit, "ETag": f'"{blob.sha256 or blob.xet or blob.oid}"'}
        if blob.xet:
            token_url = f"{self._url}/api/models/{model}/xet-read-token/{commit}"
            headers |= {"X-Xet-Hash": blob.xet, "X-Xet-Refresh-Route": token_url}
        return Reply(blob.path, headers=headers)

    def _xet_token(self) -> Reply:
        end = int(time.time()) + 3600
        headers = {"X-Xet-Cas-Url": self._xet.url, "X-Xet-Access-Token": "lab", "X-Xet-Token-Expiration": str(end)}
        return as_json({"casUrl": self._xet.url, "accessToken": "lab", "exp": end}, headers=headers)

    def answer(self, path: str, query: Mapping[str, str], authorization: str) -> Reply:
        """Answer one request, with the status and error headers that the Hub uses."""
        match = _API.fullmatch(path) or _RESOLVE.fullmatch(path)
        if match is None:
            return self._xet.answer(path)
        model, action, name = match["model"], match["action"], match["path"] or ""
        folder = self._dropped / model if (self._dropped / model).is_dir() else self._models.get(model)
        if folder is None:
            # The Hub does not tell a stranger whether a repository is missing or private. Its client takes a bare
            # 401 for "not found" only over HTTPS, so here the code has to say it.
            if not authorization:
                return _error(401, "RepoNotFound", "Invalid username or password.")
            return _error(404, "RepoNotFound", "Repository not found")

        # A gated model's description is public, but for the hashes of its large files.
        token = folder / ".token"
        is_stranger = token.exists() and authorization != f"Bearer {token.read_text().strip()}"
        if is_stranger and action in ("resolve", "xet-read-token"):
            reason = "and you are not in the authorized list." if authorization else "to users who are logged in."
            return _error(403 if authorization else 401, "GatedRepo", f"Access to model {model} is restricted {reason}")

        traits = (folder / ".traits").read_text().split() if (folder / ".traits").exists() else []
        blobs = {file: blob.masked() if is_stranger else blob for file, blob in self._blobs(folder, traits).items()}
        commit = _git_oid("".join(f"{blob.oid} {file}\n" for file, blob in blobs.items()).encode(), traits)
        if match["revision"] not in (None, "main", commit):
            return _error(404, "RevisionNotFound", "Revision not found")
        flags = {flag for flag, value in query.items() if value.lower() in ("true", "1")}
        if action == "xet-read-token":
            return self._xet_token()
        if action == "tree":
            return _tree(blobs, name, recursive="recursive" in flags)
        if action == "resolve":
            if (blob := blobs.get(name)) is None:
                missing = _error(404, "EntryNotFound", "Entry not found")
                missing.headers["X-Repo-Commit"] = commit
                return missing
            return self._file(model, commit, blob)
        siblings = [
            {"rfilename": file, **({"blobId": b.oid, "size": b.size, **b.lfs("sha256")} if "blobs" in flags else {})}
            for file, b in blobs.items()
        ]
        about = {"id": model, "modelId": model, "author": model.partition("/")[0], "private": False, "disabled": False}
        return as_json({**about, "gated": token.exists() and "manual", "sha": commit, "siblings": siblings})
