"""How a command fails."""

import json
from typing import IO, Any

import click


class _Ending(click.ClickException):
    """An error that ends a command. With --json, it is also printed as one JSON object."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        context = click.get_current_context(silent=True)
        self._as_json = bool(context and context.params.get("as_json"))

    def show(self, file: IO[Any] | None = None) -> None:
        if self._as_json:
            click.echo(json.dumps({"ok": False, "error": self.message}))
        super().show(file)


class Failure(_Ending):
    """A run that did not succeed."""

    exit_code = 1


class BadInput(Failure):
    exit_code = 2


class Interrupted(_Ending):
    """Ctrl-C. It is no Failure, so that code which goes on after a failure does not go on after this."""

    exit_code = 130
