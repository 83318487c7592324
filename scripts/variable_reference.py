"""Write docs/variables.md from the roles' argument specs."""

from __future__ import annotations

import json
import re
from itertools import groupby

from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import variables

from .commands import ROOT

PAGE = ROOT / "docs/variables.md"
_HEAD = """# Variables

<!-- Generated from the roles' argument specs by `make docs`. -->

`spark_node` is set on each host. All others apply to the whole cluster: set them under the group's `vars`, in a
play, or with `-e`. Any may come from Ansible Vault. An unknown name that starts with `spark_` is refused.
"""


def render() -> str:
    parts = [_HEAD]
    for role, entries in groupby(variables.declared().items(), key=lambda entry: entry[1]["role"]):
        rows = [f"## {role}\n", "| Variable | Default | Meaning |", "|---|---|---|"]
        for name, option in entries:
            default = option.get("default")
            shown = "" if default is None else f"`{default if isinstance(default, str) else json.dumps(default)}`"
            meaning = re.sub(r"\b[CV]\(([^)]*)\)", r"`\1`", option["description"])
            if "choices" in option:
                meaning += f" Choices: {', '.join(f'`{choice}`' for choice in option['choices'])}."
            rows.append(f"| `{name}` | {shown} | {meaning} |")
        parts.append("\n".join(rows) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render())
