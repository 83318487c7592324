"""The exceptions that end a command, and their exit statuses."""

import json
from typing import IO, Any

import click


class _CommandError(click.ClickException):
    """An error that ends a command. With --json, it is also printed as one JSON object."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        context = click.get_current_context(silent=True)
        self._as_json = bool(context and context.params.get("as_json"))

    def show(self, file: IO[Any] | None = None) -> None:
        if self._as_json:
            click.echo(json.dumps({"ok": False, "error": self.message}))
        super().show(file)


class Failure(_CommandError):
    """A run that did not succeed."""

    exit_code = 1


class BadInput(Failure):
    exit_code = 2


class Interrupted(_CommandError):
    """The user pressed Ctrl-C. This is not a Failure, so that code which continues after a failure still stops."""

    exit_code = 130
