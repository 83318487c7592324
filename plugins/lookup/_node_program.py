"""Private: build gb10-node for a task that copies it."""

DOCUMENTATION = """
name: _node_program
short_description: Private to gb10.cluster
description: Gives the path of gb10-node on the controller.
author: The gb10.cluster contributors
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils._controller.play import node_zipapp


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: dict[str, Any], **_: Any) -> list[str]:
        return [str(node_zipapp.of_this_run().path)]
