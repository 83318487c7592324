"""Private: values that must reach a module without passing through a variable, where -v would print them."""

from __future__ import annotations

DOCUMENTATION = """
name: _private
short_description: Private to gb10.cluster
description: Gives one of the roles' secret or bulky module arguments as text.
author: The gb10.cluster contributors
options:
  _terms:
    description: One of V(downloads), V(proxies), V(credentials) and V(program).
    required: true
"""

import base64
import json
from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils._controller import from_ansible, private, program
from ..plugin_utils._controller.variables import plain


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: dict[str, Any], **_: Any) -> list[str]:
        if terms == ["program"]:
            return [base64.b64encode(program.build()).decode()]
        settings = from_ansible.in_play(variables, self._templar.template)
        if terms == ["credentials"]:
            found = [plain(variables["hostvars"][name]["_node_base_credentials"]) for name in settings.names]
            return [json.dumps(private.credentials(settings, found, variables["_preflight_plan"]["departed"]))]
        downloads = terms == ["downloads"] and variables["inventory_hostname"] == settings.head.name
        return [json.dumps(private.downloads(settings) if downloads else private.proxies(settings))]
