"""Refuse a faulty inventory file before Ansible's own plugins read it."""

from __future__ import annotations

DOCUMENTATION = r"""
name: guard
short_description: Refuse an inventory file that Ansible would read in part, or never finish
description:
  - Adds no hosts. It ends the run with status 2 if a file has a slip, or is beyond the limits on size, nesting, aliases
    and ranges.
  - The playbooks and roles make the same checks, but only after Ansible has read the files.
author: The gb10.cluster contributors
"""

EXAMPLES = r"""
# In ansible.cfg, ahead of the others:
# [inventory]
# enable_plugins = gb10.cluster.guard, host_list, script, auto, yaml, ini, toml
"""

import sys

from ansible.plugins.inventory import BaseInventoryPlugin

from ..plugin_utils._controller.config import versions
from ..plugin_utils._controller.config.findings import Refusal
from ..plugin_utils._controller.config.inventory import inventory_files


class InventoryModule(BaseInventoryPlugin):  # type: ignore[misc]
    NAME = "gb10.cluster.guard"

    def verify_file(self, path: str) -> bool:
        """Exit on a faulty source, and leave any other to the next plugin. An exception would only give a warning."""
        try:
            versions.require_ansible()
            if faults := inventory_files.early_faults(path):
                raise Refusal(*faults)
        except Refusal as refusal:
            self.display.display(f"[ERROR]: {refusal}", stderr=True)
            sys.exit(2)
        return False
