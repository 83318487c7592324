"""`gb10 upgrade`."""

import click

from ... import options
from ...errors import BadInput


@click.command("upgrade", epilog="Example: gb10 upgrade -i spark-pair --to 0.34.0 --stage-only")
@options.target
@options.for_models
@click.option("--to", metavar="VERSION", help="This vLLM, over the inventory's. The inventory is not edited.")
@click.option("--stage-only", is_flag=True, help="Download and examine it now, and switch in a later run.")
@options.changing
def command(
    target: options.Target, to: str | None, stage_only: bool, yes: bool, check: bool, diff: bool, as_json: bool
) -> None:
    """Change to another vLLM, and return if it fails. The old one serves while the new one is staged."""
    from ... import inventory, run_playbook

    settings = inventory.load_for_connecting(target, planning=True)
    named, reminder = settings.defaults.vllm_version, ""
    if to is not None:
        if own := [
            view.name for view in settings.chosen if (settings.entries or {}).get(view.name, {}).get("vllm_version")
        ]:
            raise BadInput(
                f"{own[0]} has a vllm_version of its own in spark_models. Change that, or name other models."
            )
        if any(view.runtime == "container" for view in settings.chosen):
            raise BadInput("A container's vLLM comes from its image, so --to cannot choose it. Change spark_image.")
        if settings.vllm_source:
            raise BadInput("This vLLM is built from source, so --to cannot choose it. Change spark_vllm_source's ref.")
        target = target.setting(spark_vllm_version=to)
        if (wanted := inventory.load(target).defaults.vllm_version) != named:
            entries = " and ".join(settings.only) if settings.entries else ""
            edit = f'vllm_version: "{wanted}"'
            edit = f"{edit} for {entries} in spark_models" if entries else f"spark_{edit}"
            reminder = (
                f"The inventory still names vLLM {named}, and the next `gb10 up` will run that. "
                f"For {wanted}, set {edit}."
            )
    if stage_only:
        target = target.setting(spark_stage_only=True)
    run_playbook.run("upgrade", target, settings.names, check, diff, as_json, yes, reminder)
