"""Ask a Hugging Face Hub what a model consists of.

This uses the Hub's HTTP interface rather than huggingface_hub: the question comes before anything is installed on
the node, and that library starts a half-downloaded file again from its first byte.
"""

import json
import re
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

from ..base.errors import NodeError
from ..base.patience import Patience
from ..schema.json_values import Json
from ..transfer.web import Client, Refused, host_of


def endpoint(downloads: Json) -> str:
    return str(downloads["env"].get("HF_ENDPOINT", "https://huggingface.co")).rstrip("/")


class Hub:
    def __init__(self, downloads: Json, patience: Patience) -> None:
        self._endpoint = endpoint(downloads)
        self._has_token = bool(downloads["hf_token"])
        self.client = Client(downloads["env"], downloads["hf_token"], patience)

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
        """The commit that a revision names, and what the Hub says of each file."""
        url = f"{self._endpoint}/api/models/{name}/revision/{urllib.parse.quote(revision, safe='')}?blobs=true"
        try:
            info = json.loads(self.client.read(url))
            return info["sha"], {entry["rfilename"]: entry for entry in info["siblings"]}
        except (ValueError, KeyError, TypeError):
            raise NodeError(f"The Hub's answer about {name} is not a model description. Check HF_ENDPOINT.") from None

    def measure(self, name: str, commit: str, entries: dict[str, Json]) -> dict[str, Json]:
        """Each file's size with its `sha256` or, for a small file kept in git, its `blob` id."""

        def one(file: str) -> Json:
            entry = entries[file]
            size, tag = entry.get("size"), (entry.get("lfs") or {}).get("sha256") or entry.get("blobId")
            if size is None or not tag:  # a mirror may list names only
                headers = self.client.headers(self.url(name, commit, file), stop_at="X-Linked-Etag")
                size = headers.get("x-linked-size") or headers.get("content-length")
                tag = (headers.get("x-linked-etag") or headers.get("etag", "")).removeprefix("W/").strip('"')
            if size is None or not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", tag):
                raise NodeError(f"The Hub gives no size and checksum for {file} of {name}, so it cannot be verified.")
            return {"size": int(size), "sha256" if len(tag) == 64 else "blob": tag}

        with ThreadPoolExecutor(8) as pool:
            return dict(zip(entries, pool.map(one, entries), strict=True))
