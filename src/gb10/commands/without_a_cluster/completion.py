"""`gb10 completion`."""

import json

import click

from ... import options

_EXAMPLES = """\b
Examples, for the shell's start-up file:
  eval "$(gb10 completion bash)"
  eval "$(gb10 completion zsh)"
  gb10 completion fish | source
"""


@click.command("completion", epilog=_EXAMPLES)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@options.as_json
def command(shell: str, as_json: bool) -> None:
    """Print the script with which a shell completes gb10's commands."""
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    kind = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    script = kind(click.get_current_context().find_root().command, {}, "gb10", "_GB10_COMPLETE").source()
    click.echo(json.dumps({"shell": shell, "script": script}) if as_json else script)
