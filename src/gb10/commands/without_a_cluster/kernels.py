"""`gb10 kernels`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ... import options
from ...errors import BadInput


def _library_details(library: dict[str, Any]) -> str:
    fits = ", ".join(f"{count} {fit}" for fit, count in library["fatbins"].items() if count)
    if not fits:
        return str(library["error"] or library["machine"])
    isa = f" (ISA {', '.join(library['ptx_isa'])})" if library["ptx_isa"] else ""
    return f"{fits}; built for {' '.join([*library['sass'], *library['ptx']])}{isa}"


def lines(report: dict[str, Any]) -> Iterator[str]:
    for library in report["libraries"]:
        yield f"{library['status'].replace('_', ' '):<12}{library['name']}\n{'':<14}{_library_details(library)}"
    if any(library["status"] == "missing" for library in report["libraries"]):
        yield "\nGood releases carry libraries for other GPUs too: `missing` matters only where a problem names it."
    for label, findings in (("Warning", report["warnings"]), ("Problem", report["problems"])):
        for finding in findings:
            yield f"\n{label}: {finding['message']}\n  {finding['remedy']}"
    target = f"{report['machine']}, capability {report['capability']}, with a CUDA {report['driver_cuda']} driver"
    yield f"\n{'Fits' if report['ok'] else 'Does not fit'} {target}. Libraries read: {report['scanned']}."


@click.command("kernels", epilog="Example: gb10 kernels vllm-*_aarch64.whl --driver-cuda 13.2")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--capability", default="12.1", show_default=True, help="The GPU's compute capability.")
@click.option("--driver-cuda", default="13.0", show_default=True, help="The CUDA version that nvidia-smi shows.")
@click.option("--machine", default="aarch64", show_default=True, help="The processor: aarch64 or x86_64.")
@click.option(
    "--cuda-home",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A toolkit in which to look for libcudart. By default one of the driver's major version is assumed.",
)
@options.as_json
def command(
    paths: tuple[Path, ...], capability: str, driver_cuda: str, machine: str, cuda_home: Path | None, as_json: bool
) -> None:
    """Tell whether a wheel, venv, folder or library runs on a Spark. Needs no GPU."""
    from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
    from ansible_collections.gb10.cluster.plugins.module_utils._node.kernels import inspect

    try:
        report = inspect(paths, capability, driver_cuda, machine, cuda_home)
    except NodeError as error:
        raise BadInput(str(error)) from None
    text = json.dumps(report, indent=2) if as_json else "\n".join(lines(report))
    click.echo(text.encode(errors="replace").decode())  # a file's name need not be UTF-8
    if not report["ok"]:
        raise click.exceptions.Exit(1)
