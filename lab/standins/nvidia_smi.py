#!/usr/bin/python3
"""Answer as nvidia-smi does on a GB10.

/etc/nvidia-smi.json overrides any field below. Its key `apps` lists compute processes, and its key
`error` makes every call print that text and fail, as a broken driver does. A clock cap lasts until the next boot.
"""

from __future__ import annotations

import argparse
import json
import sys
import uuid
from pathlib import Path
from typing import Any

OVERRIDES = Path("/etc/nvidia-smi.json")
CLOCK_CAP = Path("/run/nvidia-smi.cap")
FIELDS: dict[str, Any] = {
    "index": 0,
    "count": 1,
    "name": "NVIDIA GB10",
    "compute_cap": "12.1",
    "driver_version": "580.95.05",
    "cuda_version": "13.0",
    "pci.bus_id": "0000000F:01:00.0",
    "pstate": "P0",
    "persistence_mode": "Enabled",
    "memory.total": "[N/A]",
    "memory.used": "[N/A]",
    "memory.free": "[N/A]",
    "clocks.sm": 2411,
    "clocks.max.sm": 3003,
    "utilization.gpu": 0,
    "power.draw": "11.52",
    "power.limit": "[N/A]",
    "temperature.gpu": 42,
}
_ALIASES = {"gpu_name": "name", "clocks.current.sm": "clocks.sm", "gpu_uuid": "uuid", "used_gpu_memory": "used_memory"}
_UNITS = {"clocks": "MHz", "memory": "MiB", "used_memory": "MiB", "utilization": "%", "power": "W"}
_BANNER = """\
+-----------------------------------------------------------------------------------------+
| NVIDIA-SMI {0[driver_version]:<22} Driver Version: {0[driver_version]:<14} CUDA Version: {0[cuda_version]:<8} |
+-----------------------------------------------------------------------------------------+
| GPU  Name                      Temp  Perf  Pwr:Usage/Cap  Memory-Usage    GPU-Util      |
|   0  {0[name]:<25} {0[temperature.gpu]:>3}C  {0[pstate]:<4}  {0[power.draw]:>6}W / N/A  Not Supported   \
{0[utilization.gpu]:>7}%      |
+-----------------------------------------------------------------------------------------+"""


def table(query: str, style: str, known: dict[str, Any], rows: list[dict[str, Any]]) -> list[str]:
    """Return the lines of a CSV query; an unknown field raises KeyError."""
    options = [word.strip() for word in style.split(",")]
    names = [_ALIASES.get(word.strip(), word.strip()) for word in query.split(",")]
    for name in names:
        if name not in known:
            raise KeyError(name)
    units = {name: _UNITS.get(name.partition(".")[0]) for name in names}

    def cell(name: str, value: object) -> str:
        bare = "nounits" in options or not units[name] or str(value).startswith("[")
        return str(value) if bare else f"{value} {units[name]}"

    header = ", ".join(f"{name} [{units[name]}]" if units[name] else name for name in names)
    lines = [", ".join(cell(name, {**known, **row}[name]) for name in names) for row in rows]
    return lines if "noheader" in options else [header, *lines]


def set_clock_cap(clocks: str | None, highest: int) -> int:
    """Take `MIN,MAX` or one clock in MHz; None lifts the cap."""
    if clocks is None:
        CLOCK_CAP.unlink(missing_ok=True)
    elif all(part.isdecimal() and int(part) <= highest for part in clocks.split(",")):
        CLOCK_CAP.write_text(clocks.rpartition(",")[2])
    else:
        print(f"The clocks {clocks} are not supported.")
        return 2
    print("All done.")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="nvidia-smi", allow_abbrev=False)
    for flag in ("--query-gpu", "--query-compute-apps", "--format"):
        parser.add_argument(flag, default="")
    parser.add_argument("-lgc", "--lock-gpu-clocks")
    parser.add_argument("-rgc", "--reset-gpu-clocks", action="store_true")
    options = parser.parse_args()
    gpu = {**FIELDS, "uuid": f"GPU-{uuid.UUID(Path('/etc/machine-id').read_text().strip())}"}
    if OVERRIDES.exists():
        gpu.update(json.loads(OVERRIDES.read_text()))
    if "error" in gpu:
        print(gpu["error"])
        return 9
    if options.lock_gpu_clocks or options.reset_gpu_clocks:
        return set_clock_cap(options.lock_gpu_clocks, gpu["clocks.max.sm"])
    if CLOCK_CAP.exists():
        gpu["clocks.sm"] = min(gpu["clocks.sm"], int(CLOCK_CAP.read_text()))
    if (options.query_gpu or options.query_compute_apps) and "csv" not in options.format:
        print('"--format=" switch is missing. Please run "nvidia-smi -h" for help.')
        return 2
    try:
        if options.query_gpu:
            known = {name: value for name, value in gpu.items() if name not in ("cuda_version", "apps")}
            lines = table(options.query_gpu, options.format, known, [{}])
        elif options.query_compute_apps:
            known = {"pid": 0, "process_name": "", "name": "", "used_memory": "[N/A]", "uuid": gpu["uuid"]}
            apps = [{"name": app.get("process_name", ""), **app} for app in gpu.get("apps", [])]
            lines = table(options.query_compute_apps, options.format, known, apps)
        else:
            lines = [_BANNER.format(gpu)]
    except KeyError as error:
        print(f'Field "{error.args[0]}" is not a valid field to query.')
        return 2
    sys.stdout.writelines(f"{line}\n" for line in lines)
    return 0


if __name__ == "__main__":
    sys.exit(main())
