from __future__ import annotations

DOCUMENTATION = """
module: _endpoint
short_description: Read the API's address, keys and models, and what serves them
description: Private to the gb10 command; its result may change in any release.
author: The gb10.cluster contributors
"""

from pathlib import Path

from ..module_utils._node.base import credentials, models, scrub
from ..module_utils._node.base.entry import run_module
from ..module_utils._node.base.errors import NodeError
from ..module_utils._node.base.store import read_json, read_text
from ..module_utils._node.diagnostics import damage
from ..module_utils._node.engine import kinds
from ..module_utils._node.gateway import routing
from ..module_utils._node.network import observe_network
from ..module_utils._node.schema import paths
from ..module_utils._node.schema.json_values import Json
from ..module_utils._node.schema.slots import Slot


def _serving(deployment: Json) -> Json:
    argv = deployment["units"].get("vllm-serve", {}).get("argv", [])
    return {
        "release": deployment["release"],
        "vllm": deployment.get("image") or deployment["version"],
        "weights": "@".join(filter(None, (deployment["model"]["name"], deployment["model"].get("commit")))),
        "nodes": deployment.get("cluster") or deployment["nodes"],
        "arguments": list(map(scrub.on_node().text, argv[3:])),  # after `vllm serve MODEL`
    }


def _model(slot: Slot) -> Json:
    if not (deployment := read_json(slot.own(paths.DEPLOYMENT))):
        return {}
    kind = kinds.noted(deployment["model"]["served_as"])
    return {"model": deployment["model"]["served_as"], "kind": kind and kind.name, "serving": _serving(deployment)}


def _gateway(names: list[str]) -> Json:
    needed: dict[Path, object] = {paths.DEPLOYMENT: read_json(paths.DEPLOYMENT)} if "" in names else {}
    needed |= {routing.PLACES.etc / "settings.json": (public := routing.public())}
    deployed = all(needed.values())
    needed |= {paths.API_KEY: read_text(paths.API_KEY)}
    unreadable = [str(path) for path, content in needed.items() if not content]
    if unreadable and (damaged := [damage.describe(each) for each in damage.find() if each["path"] in unreadable]):
        raise NodeError(f"{' '.join(damaged)} The model may well be serving. `gb10 up` mends that.")
    if not deployed or not public:
        raise NodeError("No model has been deployed here. Run `gb10 up` first.")
    return {
        **public,
        "api_key": credentials.read()["api_key"],
        "named_keys": credentials.named(),
        "routed": [name for name in names if routing.addresses(models.slot_of(name))],
        "certificate": routing.certificate(),
        "network": observe_network.observe(),
    }


def work(given: Json, check_mode: bool) -> Json:
    names = given["models"]
    return (_gateway(names) if given["has_gateway"] else {}) | models.by_name(_model, names)


if __name__ == "__main__":
    run_module(work, models={"type": "list", "default": []}, has_gateway={"type": "bool", "default": True})
