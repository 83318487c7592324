"""Tell which kind of hash the Hub, or a cache of it, gives a file. Three kinds have 64 hex digits.

An entry has a file's `size`, and one of these:

    sha256  the SHA-256 of its content
    blob    the id that git has for it, in either object format
    xet     its Xet hash. A node cannot compute that, so it only identifies the file; `sha256` is added on download.
"""

from ..schema.json_values import Json
from ..transfer.caches import HASH


def _entry(size: int | None, kind: str, value: str | None) -> Json | None:
    """Return an entry, unless a part is missing or masked."""
    return {"size": size, kind: value} if size is not None and value and HASH.fullmatch(value) else None


def from_listing(size: int | None, blob: str | None, sha256: str | None, xet: str | None) -> Json | None:
    """Describe a file by the fields of a listing. A large file's `blob` is only that of a pointer to it."""
    if sha256:
        return _entry(size, "sha256", sha256)
    return _entry(size, "xet", xet) if xet else _entry(size, "blob", blob)


def from_etag(size: int | None, etag: str, xet: str | None, commit: str) -> Json | None:
    """Describe a file by its ETag, which is also its name in a cache."""
    if xet:
        return _entry(size, "sha256", etag) if len(etag) == 64 and etag != xet else _entry(size, "xet", xet)
    # Where git's own ids are as long, the ETag may be either. A file matches its `blob` by its SHA-256 too.
    return _entry(size, "sha256" if len(etag) == 64 != len(commit) else "blob", etag)
