"""`gb10 monitoring`."""

import json
from pathlib import Path

import click

from ... import options
from ...errors import BadInput


@click.command("monitoring", epilog="Example: gb10 monitoring -i spark-pair ./for-prometheus")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@options.target
@click.option("--key-file", default="/etc/prometheus/gb10-key", show_default=True, help="Where Prometheus has its key.")
@options.as_json
def command(target: options.Target, folder: Path, key_file: str, as_json: bool) -> None:
    """Write a scrape file, the alert rules and a dashboard for your own Prometheus and Grafana. Contacts no node."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import own_monitoring

    from ... import inventory

    files = {
        folder / name: text for name, text in own_monitoring.files(inventory.load(target, False), key_file).items()
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_text(text)
    except OSError as error:
        raise BadInput(f"Cannot write {error.filename}: {error.strerror}.") from None
    written = list(map(str, files))
    hint = f"Put a key whose access is metrics into {key_file}."
    click.echo(json.dumps({"files": written}, indent=2) if as_json else "\n".join([*written, hint]))
