"""`gb10 upgrade`."""

from __future__ import annotations

import click

from .. import options
from ..errors import BadInput


@click.command("upgrade", epilog="Example: gb10 upgrade -i spark-pair --to 0.34.0 --stage-only")
@options.target
@click.option("--to", metavar="VERSION", help="This vLLM, over the inventory's. The inventory is not edited.")
@click.option("--stage-only", is_flag=True, help="Download and examine it now, and switch in a later run.")
@options.check
@options.diff
@options.as_json
def command(target: options.Target, to: str | None, stage_only: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Change to another vLLM, and return if it fails. The old one serves while the new one is staged."""
    from .. import changing, inventory

    settings = inventory.load_reachable(target, planning=True)
    named, reminder = settings.vllm_version, ""
    if to is not None:
        if settings.runtime == "container":
            raise BadInput("A container's vLLM comes from its image, so --to cannot choose it. Change spark_image.")
        if settings.vllm_source:
            raise BadInput("This vLLM is built from source, so --to cannot choose it. Change spark_vllm_source's ref.")
        target = target.setting(spark_vllm_version=to)
        if (wanted := inventory.load(target).vllm_version) != named:
            reminder = (
                f"The inventory still names vLLM {named}, and the next `gb10 up` will run that. "
                f'For {wanted}, set spark_vllm_version: "{wanted}".'
            )
    if stage_only:
        target = target.setting(spark_stage_only=True)
    changing.run("upgrade", target, settings.names, check, diff, as_json, reminder)
