"""Ask a Hugging Face Hub what a model consists of.

This uses the Hub's HTTP interface rather than huggingface_hub: the question comes before anything is installed on
the node, and that library starts a half-downloaded file again from its first byte.
"""

import json
import urllib.parse
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor

from ..base.errors import NodeError
from ..base.retries import RetryPolicy
from ..schema.json_values import Json
from ..transfer.web import Client, Refused, host_of
from . import checksums

_SMALL_FILE_BYTES = 100_000  # bytes, up to which the Hub keeps even a binary file in git


def endpoint(downloads: Json) -> str:
    return str(downloads["env"].get("HF_ENDPOINT", "https://huggingface.co")).rstrip("/")


class Hub:
    def __init__(self, downloads: Json, retry_policy: RetryPolicy) -> None:
        self._endpoint = endpoint(downloads)
        self._has_token = bool(downloads["hf_token"])
        self.client = Client(downloads["env"], downloads["hf_token"], retry_policy)

    def url(self, name: str, commit: str, file: str) -> str:
        return f"{self._endpoint}/{name}/resolve/{commit}/{urllib.parse.quote(file)}"

    def explain(self, refusal: Refused, name: str, revision: str) -> NodeError:
        token = "spark_hf_token has no access to it" if self._has_token else "set spark_hf_token"
        if refusal.code == "RevisionNotFound":
            return NodeError(f"The model {name} has no revision '{revision}'. Correct spark_model_revision.")
        if refusal.code == "GatedRepo":
            return NodeError(f"The model {name} is gated: accept its terms on its Hugging Face page; {token}.")
        if refusal.code == "EntryNotFound":
            return NodeError(f"The model {name} lacks a file that the Hub lists for it: {refusal}")
        if refusal.status == 403 and refusal.code != "RepoNotFound":
            rights = "spark_hf_token may read it, and that " if self._has_token else ""
            return NodeError(
                f"Access to {name} was denied: {refusal} Check that {rights}no proxy or firewall blocks it."
            )
        if refusal.code == "RepoNotFound" or (refusal.status in (401, 404) and refusal.host == host_of(self._endpoint)):
            return NodeError(
                f"The model {name} was not found on Hugging Face (HTTP {refusal.status}). Check the spelling of "
                f"spark_model. If it is private: {token}."
            )
        return refusal

    def listing(self, name: str, revision: str) -> tuple[str, dict[str, Json]]:
        """Return the commit that a revision names, and the Hub's entry for each file."""
        url = f"{self._endpoint}/api/models/{name}/revision/{urllib.parse.quote(revision, safe='')}?blobs=true"
        try:
            info = json.loads(self.client.read(url))
            return info["sha"], {entry["rfilename"]: entry for entry in info["siblings"]}
        except (ValueError, KeyError, TypeError):
            raise NodeError(f"The Hub's answer about {name} is not a model description. Check HF_ENDPOINT.") from None

    def _ask(self, name: str, commit: str, file: str, size: int | None, blob: str | None) -> Json | None:
        """Describe a file by its download headers. A gated model that masks its hashes refuses this request."""
        url = self.url(name, commit, file)
        headers = self.client.headers(url, stop_at=("X-Linked-Etag", "X-Xet-Hash"))
        xet = headers.get("x-xet-hash")
        if found := blob and checksums.from_listing(size, blob, None, xet):
            return found
        if size is None:
            length = headers.get("x-linked-size")
            length = length or (self.client.headers(url) if "location" in headers else headers).get("content-length")
            size = int(length) if length else None
        etag = (headers.get("x-linked-etag") or headers.get("etag", "")).removeprefix("W/").strip('"')
        return checksums.from_etag(size, etag, xet, commit)

    def measure(self, name: str, commit: str, listing: Mapping[str, Json], files: Collection[str]) -> dict[str, Json]:
        """Return the size and hash of some files of a listing, as `checksums` describes them."""
        has_lfs = any(entry.get("lfs") for entry in listing.values())

        def one(file: str) -> Json:
            entry = listing.get(file, {})
            size, blob, lfs, xet = (entry.get(key) for key in ("size", "blobId", "lfs", "xetHash"))
            # A Xet V2 repository lists its large files as if git held them, and a mirror may list names only.
            is_clear = lfs or xet or (has_lfs and (size or 0) <= _SMALL_FILE_BYTES)
            blob = None if lfs else blob
            found = checksums.from_listing(size, blob, (lfs or {}).get("sha256"), xet) if is_clear else None
            if not (found := found or self._ask(name, commit, file, size, blob)):
                raise NodeError(f"The Hub gives no size and checksum for {file} of {name}, so it cannot be verified.")
            return found

        with ThreadPoolExecutor(8) as pool:
            return dict(zip(files, pool.map(one, files), strict=True))
