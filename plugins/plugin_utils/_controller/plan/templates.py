"""Render the roles' templates. The plan does that itself, so that it knows each file's text before anything changes."""

import functools
import json

import jinja2

from ..config.variables import COLLECTION


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(COLLECTION / "roles"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters["json"] = json.dumps
    return environment


def render(role: str, file: str, /, **values: object) -> str:
    """Return the text of roles/ROLE/templates/FILE.j2, which may need a `slot`."""
    return _environment().get_template(f"{role}/templates/{file}.j2").render(values)
