"""`gb10 use`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import click

from ... import options
from ...errors import BadInput, Interrupted


@contextlib.contextmanager
def _recorded(path: Path, text: str, check: bool) -> Iterator[None]:
    """Have the choice in its file. It stays if the block ends well, or is interrupted and can be finished later."""
    from ansible_collections.gb10.cluster.plugins.module_utils._node.base.store import write_bytes

    before, stays = path.read_bytes() if path.exists() else None, False
    try:
        write_bytes(path, text.encode())
    except OSError as error:
        raise BadInput(f"The choice cannot be recorded in {path}: {error.strerror}.") from None
    try:
        yield
    except SystemExit as end:
        stays = not check and end.code in (0, Interrupted.exit_code)
        raise
    finally:
        if not stays and before is None:
            path.unlink()
        elif not stays and before is not None:
            write_bytes(path, before)


@click.command("use", epilog="Example: gb10 use coder embed -i spark-team")
@click.argument("names", nargs=-1, required=True, metavar="MODEL...")
@options.target
@options.changing
def command(target: options.Target, names: tuple[str, ...], yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Serve these of spark_models, and stop the others. If one fails to start, what it replaced serves again."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import choice
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout.leaving import yes_or_no

    from ... import inventory, run_playbook

    settings, path = inventory.load_reachable(target, planning=True), choice.file(target.inventory)
    known = [view.name for view in settings.views]
    if not known or not path:
        raise BadInput("`gb10 use` chooses among the spark_models of an inventory file, and there are none.")
    if unknown := [name for name in names if name not in known]:
        raise BadInput(f"There is no model '{unknown[0]}'. spark_models has {', '.join(known)}.")
    instead_of = settings.chosen_over[1] if settings.chosen_over else settings.serve
    with _recorded(path, choice.text(list(dict.fromkeys(names)), instead_of), check):
        inventory.load(target)
        if (going := [view.name for view in settings.views if view.serves and view.name not in names]) and not check:
            run_playbook.confirmed(target, yes_or_no(f"This stops {', '.join(going)}."), yes)
        reminder = "" if check else f"The choice is in {path}, and `gb10 up` keeps it."
        run_playbook.run("site", target, settings.names, check, diff, as_json, yes, reminder)
