from __future__ import annotations

DOCUMENTATION = """
module: _endpoint
short_description: Read the API's address, key and model on the head, and what serves it
description: Private to the gb10 command; its result may change in any release.
author: The gb10.cluster contributors
"""

import re

from ..module_utils._node import credentials, gateway, observe_network, paths, scrub
from ..module_utils._node.entry import run_module
from ..module_utils._node.errors import NodeError
from ..module_utils._node.store import Json, read_json, read_text


def _certificate() -> str | None:
    """The gateway's own certificate, without the chain and the key that share its file."""
    name = (gateway.settings() or {}).get("certificate")
    text = read_text(gateway.PLACES.etc / name) if name else None
    found = re.search(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", text or "")
    return found[0] if found else None


def _serving(deployment: Json) -> Json:
    argv = deployment["units"].get("vllm-serve", {}).get("argv", [])
    return {
        "release": deployment["release"],
        "vllm": deployment.get("image") or deployment["version"],
        "weights": "@".join(filter(None, (deployment["model"]["name"], deployment["model"].get("commit")))),
        "nodes": deployment.get("cluster") or deployment["nodes"],
        "arguments": scrub.Scrubber(scrub.node_secrets()).value(argv[3:]),  # after `vllm serve MODEL`
    }


def work(given: Json, check_mode: bool) -> Json:
    deployment, public = read_json(paths.DEPLOYMENT), gateway.public()
    if not deployment or not public:
        raise NodeError("No model has been deployed here. Run `gb10 up` first.")
    found = {"model": deployment["model"]["served_as"], "api_key": credentials.read()["api_key"]}
    found |= {"certificate": _certificate(), "serving": _serving(deployment)}
    return {**found, **public, "network": observe_network.observe()}


if __name__ == "__main__":
    run_module(work)
