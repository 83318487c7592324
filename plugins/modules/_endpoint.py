from __future__ import annotations

DOCUMENTATION = """
module: _endpoint
short_description: Read the API's address, key and model on the head
description: Private to the gb10 command; its result may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import credentials, gateway, observe_network, paths
from ..module_utils._node.entry import run_module
from ..module_utils._node.errors import NodeError
from ..module_utils._node.store import Json, read_json


def work(given: Json, check_mode: bool) -> Json:
    deployment, public = read_json(paths.DEPLOYMENT), gateway.public()
    if not deployment or not public:
        raise NodeError("No model has been deployed here. Run site.yml first.")
    found = {"model": deployment["model"]["served_as"], "api_key": credentials.read()["api_key"]}
    return {**found, **public, "network": observe_network.observe()}


if __name__ == "__main__":
    run_module(work)
