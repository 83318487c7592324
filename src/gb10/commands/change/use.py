"""`gb10 use`."""

import click

from ... import options
from ...errors import BadInput


@click.command("use", epilog="Example: gb10 use coder embed -i spark-team")
@click.argument("names", nargs=-1, required=True, metavar="MODEL...")
@options.target
@options.changing
def command(target: options.Target, names: tuple[str, ...], yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Serve these of spark_models, and stop the others. If one fails to start, what it replaced serves again."""
    from ... import inventory, run_playbook

    settings = inventory.load_for_connecting(target, planning=True)
    if not settings.entries:
        raise BadInput("`gb10 use` chooses among the spark_models of an inventory, and there are none.")
    if unknown := [name for name in names if name not in settings.entries]:
        raise BadInput(f"There is no model '{unknown[0]}'. spark_models has {', '.join(settings.entries)}.")
    inventory.load(target.setting(spark_serve=names))  # two of them may answer to the same name
    reminder = "" if check else "The cluster remembers the choice, and `gb10 up` keeps it."
    chosen = target.setting(spark_use=names)
    run_playbook.run("site", chosen, settings.names, check, diff, as_json, yes, reminder, must_ask=True)
