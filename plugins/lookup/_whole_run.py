"""Private: refuse options that would skip steps. This is a lookup, since those options would also skip a task."""

DOCUMENTATION = """
name: _whole_run
short_description: Private to gb10.cluster
description: Gives its terms back, unless the command line selects tasks in a way that is not safe.
author: The gb10.cluster contributors
options:
  _terms:
    description: A play's hosts, which Ansible reads whatever the command line selects.
    required: true
  despite_limit:
    description: Lift C(--limit) for the rest of the run, if that is only C(reboot.yml) and the limit has chosen a node.
    type: bool
    default: false
"""

from typing import Any

from ansible import context
from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils._controller.config.findings import Refusal
from ..plugin_utils._controller.play.command_line import CommandLine, check, our_playbook


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: dict[str, Any], despite_limit: bool = False, **_: Any) -> list[str]:
        given = context.CLIARGS
        try:
            check(CommandLine(given["args"], given["tags"], given["skip_tags"], given["start_at_task"], given["step"]))
        except Refusal as refusal:
            raise AnsibleError(str(refusal)) from None
        is_alone = [our_playbook(each) for each in given["args"]] == ["reboot"]
        if despite_limit and is_alone and "hostvars" in variables:
            inventory = variables["hostvars"]._inventory
            if "_gb10_limited" in inventory.groups:
                inventory.subset(None)
                inventory.clear_pattern_cache()
        return terms
