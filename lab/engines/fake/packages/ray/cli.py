"""`ray start --block`."""

import argparse
import signal
import sys
from pathlib import Path

from . import __version__, raylet
from .head import Head
from .wire import AuthenticationError

SMALLEST_OBJECT_STORE = 75 * 2**20


def main() -> int:
    """Run a head or a worker. Like Ray's, it ends with status 1 even when it is asked to stop."""
    parser = argparse.ArgumentParser(prog="ray")
    parser.add_argument("--version", action="version", version=f"ray, version {__version__}")
    start = parser.add_subparsers(required=True).add_parser("start", allow_abbrev=False)
    role = start.add_mutually_exclusive_group(required=True)
    role.add_argument("--head", action="store_true")
    role.add_argument("--address")
    start.add_argument("--block", action="store_true", required=True)
    start.add_argument("--node-ip-address", default="127.0.0.1")
    start.add_argument("--port", type=int, default=6379)
    start.add_argument("--num-gpus", type=float, default=0)
    start.add_argument("--object-store-memory", type=int, default=SMALLEST_OBJECT_STORE)
    start.add_argument("--temp-dir", type=Path)
    options, _ = parser.parse_known_args()
    if options.object_store_memory < SMALLEST_OBJECT_STORE:
        parser.error(f"the minimum allowed object store is {SMALLEST_OBJECT_STORE} bytes")

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        if options.head:
            if options.temp_dir:
                (options.temp_dir / "session_latest").mkdir(parents=True, exist_ok=True)
            Head(options.port)
        head = options.address or f"{options.node_ip_address}:{options.port}"
        channel = raylet.join(head, options.node_ip_address, options.num_gpus)
    except (AuthenticationError, OSError) as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 1
    print(f"Local node IP: {options.node_ip_address}\nRay runtime started.", flush=True)
    raylet.serve(channel)
    print("Some Ray subprocesses exited unexpectedly:\n  raylet [exit code=1]: lost the GCS", file=sys.stderr)
    return 1
