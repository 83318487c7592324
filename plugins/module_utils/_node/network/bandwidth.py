"""Measure fabric links with ib_write_bw or iperf3. The controller's `bandwidth_report` writes the requests."""

import contextlib
import json
import re
import shutil
import time
from pathlib import Path

from ..base import systemd
from ..base.errors import NodeError
from ..base.process import SYSTEM_PATH, attempt, complaint
from ..schema.json_values import Json

TIMEOUT = 20  # for one measurement
_SECONDS = 4
_UNIT = "gb10-bandwidth"
_TOOLS = {"rdma": ("ib_write_bw", "perftest"), "tcp": ("iperf3", "iperf3")}


def parse_perftest(output: str) -> float | None:
    """Return the average in Gb/s: the fourth column of the row under the heading."""
    found = re.search(r"BW average\[Gb/sec\].*\n(?:.*\n)*? *\d+\s+\d+\s+\S+\s+(\d+\.\d+)\s", output)
    return float(found[1]) if found else None


def parse_iperf3(output: str) -> tuple[float | None, str]:
    """Return the received Gb/s and iperf3's error text. With --json, iperf3 can exit with 0 after an error."""
    try:
        report = json.JSONDecoder().raw_decode(output.lstrip())[0]
        if "error" in report:
            return None, str(report["error"])
        return report["end"]["sum_received"]["bits_per_second"] / 1e9, ""
    except (ValueError, KeyError, TypeError):
        return None, ""


def _missing_package(link: Json) -> str | None:
    program, package = _TOOLS[link["transport"]]
    return None if shutil.which(program, path=SYSTEM_PATH) else package


def _perftest_command(device: str, address: str, port: int) -> list[str]:
    """Return the ib_write_bw command. It picks the IPv4 RoCE v2 GID itself; old versions say --source_ip."""
    usage = attempt(["ib_write_bw", "--help"], timeout=TIMEOUT).stdout
    bind = "--bind_source_ip" if "--bind_source_ip" in usage else "--source_ip"
    options = ["--size=65536", f"--duration={_SECONDS}", "--report_gbits", "--CPU-freq"]
    return ["ib_write_bw", f"--ib-dev={device}", f"--port={port}", f"{bind}={address}", *options]


def _server_command(link: Json) -> list[str]:
    if link["transport"] == "rdma":
        return _perftest_command(link["peer_device"], link["address"], link["port"])
    return ["iperf3", "--server", "--one-off", f"--bind={link['address']}", f"--port={link['port']}"]


def _listens(link: Json) -> bool:
    """Tell whether the link's server listens, without connecting: it accepts only one connection."""
    return bool(attempt(["ss", "-Hltn", f"sport = :{link['port']}"]).stdout.strip())


def stop() -> None:
    for path in sorted(Path("/run/systemd/transient").glob(f"{_UNIT}-*.service")):
        systemd.stop(path.stem)


def serve(request: Json) -> None:
    """Start a server for each link that ends here. One that does not start shows as its client's error."""
    stop()
    properties = ["User=nobody", "LimitMEMLOCK=infinity", f"RuntimeMaxSec={request['lifetime']}", "TimeoutStopSec=5"]
    for link in request["serve"]:
        if not _missing_package(link):
            unit, deadline = f"{_UNIT}-{link['port']}", time.monotonic() + TIMEOUT
            with contextlib.suppress(NodeError):
                systemd.spawn(unit, _server_command(link), properties)
            while systemd.is_alive(unit) and not _listens(link) and time.monotonic() < deadline:
                time.sleep(0.05)


def _measure(link: Json) -> Json:
    if package := _missing_package(link):
        return {"missing": package}
    if link["transport"] == "rdma":
        done = attempt(
            [*_perftest_command(link["device"], link["source"], link["port"]), link["address"]], timeout=TIMEOUT
        )
        gbps, error = parse_perftest(done.stdout), ""
    else:
        ends = [f"--client={link['address']}", f"--bind={link['source']}", f"--port={link['port']}"]
        options = ["--json", f"--time={_SECONDS}", "--connect-timeout=5000"]
        done = attempt(["iperf3", *ends, *options], timeout=TIMEOUT)
        gbps, error = parse_iperf3(done.stdout)
    if gbps is None:
        return {"error": " ".join((error or complaint(done, 3)).split()) or "the tool printed no result"}
    return {"gbps": gbps}


def measure(request: Json) -> list[Json]:
    """Measure the links one at a time. Also report the skipped ones, and any tool that a server here lacks."""
    return [
        *({**link, **_measure(link)} for link in request["measure"]),
        *({**link, "missing": package} for link in request["serve"] if (package := _missing_package(link))),
        *({"interface": interface, "skipped": True} for interface in request["skipped"]),
    ]
