"""Build an example request that the owner can paste, for the model's kind."""

import json
import shlex

from ....module_utils._node.engine.kinds import KINDS


def curl(kind_name: str, url: str, model: str) -> list[str]:
    """Return the lines of a curl command. `url` ends in /v1, and the shell's variable KEY holds the API key."""
    kind = KINDS[kind_name]
    fields = {"model": model, **kind.fields("Hello!")}
    if kind.temperature:  # this kind accepts only this temperature, whatever the model's default
        fields["temperature"] = kind.temperature
    start, key = f"curl {url.removesuffix('/v1')}{kind.route} \\", '  -H "Authorization: Bearer $KEY"'
    if kind.audio:
        form = " ".join(f"--form-string {shlex.quote(f'{name}={value}')}" for name, value in fields.items())
        return [start, f"{key} \\", f"  {form} -F file=@speech.wav"]
    return [start, f'{key} -H "Content-Type: application/json" \\', f"  -d {shlex.quote(json.dumps(fields))}"]
