"""`gb10 use`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import click

from ... import options
from ...errors import BadInput, Interrupted


@contextlib.contextmanager
def _record_choice(path: Path, unproved: str, proved: str, check: bool) -> Iterator[None]:
    """Write the choice of models to its file as unproved, and mark it proved if the block exits with success.

    After Ctrl-C the choice stays unproved. After a failure or in check mode, the file is restored.
    """
    from ansible_collections.gb10.cluster.plugins.module_utils._node.base.store import write_bytes

    final = path.read_bytes() if path.exists() else None
    try:
        write_bytes(path, unproved.encode())
    except OSError as error:
        raise BadInput(f"The choice cannot be recorded in {path}: {error.strerror}.") from None
    try:
        yield
    except SystemExit as end:
        if not check and end.code in (0, Interrupted.exit_code):
            final = (unproved if end.code else proved).encode()
        raise
    finally:
        path.unlink(missing_ok=True) if final is None else write_bytes(path, final)


@click.command("use", epilog="Example: gb10 use coder embed -i spark-team")
@click.argument("names", nargs=-1, required=True, metavar="MODEL...")
@options.target
@options.changing
def command(target: options.Target, names: tuple[str, ...], yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Serve these of spark_models, and stop the others. If one fails to start, what it replaced serves again."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import choice
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout.leaving import yes_or_no

    from ... import inventory, run_playbook

    settings, path = inventory.load_for_connecting(target, planning=True), choice.file(target.inventory)
    known = [view.name for view in settings.models]
    if not known or not path:
        raise BadInput("`gb10 use` chooses among the spark_models of an inventory file, and there are none.")
    if unknown := [name for name in names if name not in known]:
        raise BadInput(f"There is no model '{unknown[0]}'. spark_models has {', '.join(known)}.")
    earlier, serve = settings.choice, list(dict.fromkeys(names))
    instead_of = earlier.instead_of if earlier else settings.serve
    before = earlier.unproved_after if earlier else None
    before = [view.name for view in settings.models if view.serves] if before is None else before
    with _record_choice(path, choice.text(serve, instead_of, before), choice.text(serve, instead_of), check):
        inventory.load(target)
        if (
            stopping := [v.name for v in settings.models if (v.serves or v.name in before) and v.name not in names]
        ) and not check:
            run_playbook.confirmed(target, yes_or_no(f"This stops {', '.join(stopping)}."), yes)
        reminder = "" if check else f"The choice is in {path}, and `gb10 up` keeps it."
        run_playbook.run(
            "site", target.setting(_gb10_choosing="yes"), settings.names, check, diff, as_json, yes, reminder
        )
