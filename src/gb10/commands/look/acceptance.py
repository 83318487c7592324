"""`gb10 acceptance`."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from ... import options
from ...errors import BadInput, Interrupted

if TYPE_CHECKING:
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.settings import Settings


def _run_command(target: options.Target, words: Sequence[str]) -> tuple[int, dict[str, Any]]:
    """Run another command in this process, so that a password is asked for once."""
    from ... import runner

    root = click.get_current_context().find_root().command
    click.echo(f"\n$ gb10 {words[0]}", err=True)
    with tempfile.TemporaryFile("w+", encoding="utf-8") as printed:
        try:
            with contextlib.redirect_stdout(printed):
                root.main([words[0], *runner.arguments(target), *words[1:], "--json"], "gb10", standalone_mode=False)
            code = 0
        except Interrupted:
            raise
        except click.ClickException as failure:
            return failure.exit_code, {"ok": False, "error": failure.message}
        except SystemExit as end:
            code = int(end.code or 0)
        if code == Interrupted.exit_code:
            raise click.Abort
        printed.seek(0)
        return code, {"lines": list(map(json.loads, printed))} if words[0] == "logs" else json.load(printed)


def _instanttensor_options(settings: Settings, file: IO[str]) -> list[str]:
    """Return the options that load all models with instanttensor, via a file since serve options may be secret."""
    if any(view.vllm_args.get("load-format") for view in settings.models):
        return []
    file.write(
        f"spark_vllm_args: !unsafe {json.dumps(settings.defaults.vllm_args | {'load-format': 'instanttensor'})}\n"
    )
    file.flush()
    return [f"--extra-vars=@{file.name}"]


@click.command("acceptance", epilog="Example: gb10 acceptance -i spark-pair")
@options.target
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="The report's file.")
@options.yes
@options.as_json
def command(target: options.Target, output: Path | None, yes: bool, as_json: bool) -> None:
    """Try on real Sparks what the lab cannot, and write a report to send back."""
    from ... import acceptance, inventory, runner

    settings = inventory.load_for_connecting(target, planning=True)
    path = output or Path(time.strftime("gb10-acceptance-%Y%m%d-%H%M%S.tar.gz"))
    if path.exists() or not os.access(path.parent, os.W_OK):
        raise BadInput(f"{path} exists, or its folder cannot be written to. Name another file with --output.")
    if not yes:
        click.confirm("This installs the inventory, and stops and restarts the model. Go ahead?", abort=True, err=True)
    kill = functools.partial(runner.play, "_kill_rank", target, lambda _: None, [f"--limit={settings.names[-1]}"])
    done: list[acceptance.Step] = []
    with tempfile.TemporaryDirectory(prefix="gb10-acceptance-") as scratch, tempfile.NamedTemporaryFile("w") as file:
        loader = _instanttensor_options(settings, file)
        cluster = acceptance.Cluster(functools.partial(_run_command, target), kill, settings.start_timeout, loader)
        try:
            for step in acceptance.steps(cluster, Path(scratch)):
                done.append(step)
                click.echo(acceptance.line(step), err=True)
        except (KeyboardInterrupt, click.Abort, Interrupted):
            raise Interrupted(f"Interrupted. `gb10 status` shows the state. The report so far is {path}.") from None
        finally:
            acceptance.write_report(path, done, Path(scratch))
    ok = all(step.ok for step in done)
    if as_json:
        click.echo(json.dumps({"ok": ok, "report": str(path), "steps": {s.name: s.ok for s in done}}, indent=2))
    else:
        click.echo("\n" + "\n".join(map(acceptance.line, done)) + f"\n\nThe report is {path}.")
    sys.exit(0 if ok else 1)
