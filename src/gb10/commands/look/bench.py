"""`gb10 bench`."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ... import find_inventory, options
from ...errors import BadInput
from ..set_up import endpoint

if TYPE_CHECKING:
    from ...bench.result import Result

_FULL = {"concurrency": [1, 4, 16], "tokens": 256, "rounds": 3, "answer_tokens": 4096, "context_tokens": 16384}
_QUICK = {"concurrency": [1, 4], "tokens": 64, "rounds": 1, "answer_tokens": 1024, "context_tokens": 2048}
_MAX_CONCURRENCY = 512
_FILE = click.Path(dir_okay=False, path_type=Path)
_EXAMPLES = """\b
Examples:
  gb10 bench -i spark-pair --output before.json
  gb10 bench http://localhost:8000 --quick
  gb10 bench --compare before.json after.json --html report.html
"""


def _parse_concurrency(context: click.Context, parameter: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    words = text.replace(",", " ").split()
    if not words or not all(word.isdecimal() and 1 <= int(word) <= _MAX_CONCURRENCY for word in words):
        raise click.BadParameter(f"give numbers from 1 to {_MAX_CONCURRENCY}, such as 1,4,16.")
    return sorted({int(word) for word in words})


def _count_option(name: str, least: int, text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    key = name.replace("-", "_")
    text = f"{text} Default {_FULL[key]}, quick {_QUICK[key]}."
    return click.option(f"--{name}", type=click.IntRange(least), metavar="N", help=text)


def _measure(target: options.Target, url: str | None, given: dict[str, Any]) -> tuple[Result, Path]:
    from ansible_collections.gb10.cluster.plugins.module_utils._node.base.scrub import harmless

    from ...bench import connect, result, run

    path = given["output"] or Path(time.strftime("gb10-bench-%Y%m%d-%H%M%S.json"))
    if given["output"] or not path.exists():
        result.require_new_writable_path(path)
    if url is not None:
        key = os.environ.get("OPENAI_API_KEY", "") if given["api_key"] is None else given["api_key"]
        server, subject = connect.to_url(url, key, given["model"], given["ca_cert"])
    elif given["api_key"] or given["ca_cert"]:
        raise BadInput("--api-key and --ca-cert go with a URL. A cluster's key and certificate come from its head.")
    else:
        server, subject = connect.to_cluster(endpoint.describe(target, given["model"]), given["model"])
    defaults = _QUICK if given["quick"] else _FULL
    chosen: dict[str, Any] = {name: given[name] or default for name, default in defaults.items()}

    def say(line: str) -> None:
        if not given["as_json"]:
            click.echo(harmless(line), err=True)

    measured = run.run(server, subject, result.Settings(**chosen), given["only"], given["timeout"], say)
    measured = replace(measured, label=given["label"])
    say("")
    return measured, result.write_new(path, json.dumps(measured.document(), indent=2) + "\n")


@click.command("bench", epilog=_EXAMPLES)
@click.argument("url", required=False)
@options.optional_target
@click.option("--api-key", metavar="KEY", help="The URL's key. OPENAI_API_KEY keeps it out of the process list.")
@click.option("--ca-cert", type=_FILE, help="The authority that signed the URL's certificate, in PEM.")
@click.option("--model", default="", metavar="NAME", help="The model, if the server has several.")
@click.option("--quick", is_flag=True, help="Fewer and shorter requests.")
@click.option("--only", type=click.Choice(["speed", "tasks"]), help="Run one half.")
@click.option(
    "--concurrency", callback=_parse_concurrency, metavar="N,N", help="Clients at once. Default 1,4,16, quick 1,4."
)
@_count_option("tokens", 2, "Tokens in a timed answer.")
@_count_option("rounds", 1, "Timed requests for each client.")
@_count_option("answer-tokens", 1, "Most tokens in a task's answer, with thinking.")
@_count_option("context-tokens", 1024, "Most tokens in the long prompt.")
@click.option(
    "--timeout", type=click.IntRange(1, 86400), default=600, metavar="S", help="Longest silence. Default 600."
)
@click.option("--label", metavar="TEXT", help="A name for this run in reports.")
@click.option("-o", "--output", type=_FILE, help="Save the result here, not as gb10-bench-TIME.json.")
@click.option("--show", type=_FILE, help="Show a saved result.")
@click.option("--compare", type=_FILE, nargs=2, metavar="A B", help="Show two saved results side by side.")
@click.option("--html", type=_FILE, help="Also write the report as a page with charts.")
@options.as_json
def command(target: options.Target, /, url: str | None, html: Path | None, **given: Any) -> None:
    """Measure speed and ask ten tasks, on the cluster or at any OpenAI-compatible URL.

    Exits with 1 if a request fails. A wrong answer only lowers the score.
    """
    from ...bench import page, result, terminal

    if url is None and not (target.inventory or given["show"] or given["compare"]):
        target = replace(target, inventory=(find_inventory.inventory(),))
    if sum(map(bool, (url is not None, target.inventory, given["show"], given["compare"]))) != 1:
        raise BadInput("Give one of these: -i INVENTORY, a URL, --show FILE or --compare A B.")
    if html:
        result.require_new_writable_path(html)
    files: dict[str, str] = {}
    if saved := given["compare"] or (given["show"] and [given["show"]]):
        if given["output"]:
            raise BadInput("--output saves a new run. To write a report on saved results, use --html.")
        results = [result.load(path) for path in saved]
    else:
        measured, path = _measure(target, url, given)
        results, files["file"] = [measured], str(path)
    if html:
        files["html"] = str(result.write_new(html, page.render(results)))
    ok = bool(saved) or not results[0].errors
    if given["as_json"]:
        documents = [one.document() for one in results]
        shown = {"results": documents} if given["compare"] else documents[0]
        click.echo(json.dumps({**shown, "ok": ok, **files}, indent=2))
    else:
        terminal.show(results)
        for name in files.values():
            click.echo(f"Saved {click.format_filename(name)}")
    sys.exit(0 if ok else 1)
