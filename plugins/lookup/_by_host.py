"""Private: collect a variable from every node, for a task that decides for all of them."""

DOCUMENTATION = """
name: _by_host
short_description: Private to gb10.cluster
description: Gives the variable that the term names, by host, from the hosts of the group C(spark) that have it.
author: The gb10.cluster contributors
"""

from typing import Any

from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: dict[str, Any], **_: Any) -> list[dict[str, Any]]:
        hosts = {name: variables["hostvars"][name] for name in variables["groups"]["spark"]}
        return [{name: found[terms[0]] for name, found in hosts.items() if terms[0] in found}]
