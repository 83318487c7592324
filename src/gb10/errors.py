"""How a command fails."""

from __future__ import annotations

import json
from typing import IO, Any

import click


class Failure(click.ClickException):
    """A run that did not succeed. With --json, standard output still holds one JSON object."""

    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(message)
        context = click.get_current_context(silent=True)
        self._as_json = bool(context and context.params.get("as_json"))

    def show(self, file: IO[Any] | None = None) -> None:
        if self._as_json:
            click.echo(json.dumps({"ok": False, "error": self.message}))
        super().show(file)


class BadInput(Failure):
    exit_code = 2


class Interrupted(Failure):
    exit_code = 130
