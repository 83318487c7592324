"""Make an inventory independent of its controller: take in the files that it names, and leave out what stays there."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .....module_utils._node.schema.inventories import Snapshot
from .....module_utils._node.schema.json_values import Json, digest
from .. import lock_files, recipe, tls
from ..settings import Settings
from ..variables import KEPT, declared
from . import trees

# They are about one run, or about where this controller keeps things.
_UNRECORDED = {"only", "use", "lend", "reclaim", "remove", "confirm", "stage_only", "as_of", "update_firmware"}
_UNRECORDED |= {"check_files", "check_bandwidth", "check_report", "doctor_bundle", "recipe_mods", "tls_key"}
_URLS = ("spark_package_index", "spark_package_extra_indexes", "spark_nccl_repo", "spark_nccl_archive")
DOWNLOADS = ("spark_hf_token", "spark_download_env", *_URLS)  # no node stores the credentials in these
_PLACES = re.compile(r"\w+_PROXY|HF_ENDPOINT|SSL_CERT_(FILE|DIR)", re.IGNORECASE)


@dataclass(frozen=True)
class Portable:
    tree: Json  # with its secrets
    files: dict[str, str]  # in base64, by their paths beside the inventory

    @cached_property
    def id(self) -> str:
        """Return the tree's digest. That covers the files, since their folders are named by their content."""
        return digest(json.dumps(self.tree))

    def for_node(self, settings: Settings, node: str) -> Snapshot:
        """Return the snapshot for a node, with only the secrets that a run gives it anyway."""

        def gets(path: str) -> bool:
            if path.startswith("vars/spark_tls_"):
                return node in settings.gateways
            if re.match(r"vars/spark_\w+_source/", path):
                return node == settings.first.name
            return not path.startswith("hosts/") or path.startswith(f"hosts/{node}/")

        tree, secrets = trees.hide(self.tree)
        own = {path: json.dumps(value) for path, value in secrets.items() if gets(path) and value != KEPT}
        return Snapshot(tree=json.dumps(tree), secrets=own, files=self.files)


def _without_login(value: Any) -> Any:
    return [*map(_without_login, value)] if isinstance(value, list) else re.sub(r"(?<=://)[^/\s]+@", "", value)


def without_credentials(given: Mapping[str, Any]) -> Json:
    """Return the variables without the tokens and passwords for downloads."""
    kept = {name: _without_login(value) if name in _URLS else value for name, value in given.items()}
    env = kept.pop("spark_download_env", {})
    places = {name: value for name, value in env.items() if _PLACES.fullmatch(name) and "@" not in str(value)}
    kept.pop("spark_hf_token", None)
    return kept | ({"spark_download_env": places} if places else {})


def take(settings: Settings) -> Portable:
    tree, files = trees.of(settings), {}
    shared = without_credentials({n: v for n, v in tree["vars"].items() if n.removeprefix("spark_") not in _UNRECORDED})
    shared["spark_vllm_version"] = settings.defaults.vllm_version  # a later release may have other defaults
    if not settings.entries and not settings.defaults.recipe:
        shared["spark_model"] = settings.defaults.model

    def add(kind: str, contents: Mapping[str, bytes]) -> str:
        """Add files that belong together, and return the path of the first."""
        encoded = {name: base64.b64encode(data).decode() for name, data in contents.items()}
        folder = f"{kind}/{digest(encoded)[:8]}"
        files.update({f"{folder}/{name}": text for name, text in encoded.items()})
        return f"{folder}/{next(iter(contents))}"

    if diffs := settings.models[0].diffs:
        shared["spark_patches"] = [add("patches", {diff["name"]: diff["text"].encode()}) for diff in diffs]
    if lock := lock_files.read_locks(settings).owners:
        shared["spark_vllm_lock"] = add("locks", {Path(str(settings.vllm_lock)).name: lock.encode()})
    for view in (view for view in settings.models if view.recipe):
        place, key = (shared["spark_models"][view.name], "recipe") if view.name else (shared, "spark_recipe")
        place[key] = add("recipes", recipe.files(view, settings.sources))
    if settings.tls_certificate:
        shared["spark_tls_certificate"] = tls.certificate(settings) or KEPT
    return Portable(
        {"hosts": tree["hosts"], "vars": {name: shared[name] for name in declared() if name in shared}}, files
    )
