"""Where things live on a node."""

from __future__ import annotations

from pathlib import Path

USER = "gb10"

OPT = Path("/opt/gb10")
RUNTIME = OPT / "bin/gb10-node"
RELEASES = OPT / "releases"
TOOLS = OPT / "tools"

STATE = Path("/var/lib/gb10")
HOME = STATE / "home"
HISTORY = STATE / "history.json"
ATTEMPT = STATE / "attempt.json"
FP8_PROBE = STATE / "fp8-probe.json"
OUR_HAPROXY = STATE / "installing-haproxy.json"
CACHE = Path("/var/cache/gb10")
RAY_TEMP = CACHE / "ray"
LOGS = Path("/var/log/gb10")

ETC = Path("/etc/gb10")
DEPLOYMENT = ETC / "deployment.json"
API_KEY = ETC / "api-key"
ENGINE_KEY = ETC / "engine-key"
RAY_TOKEN = ETC / "ray-token"
SECRET_ENV = ETC / "secret-env.json"
NEXT_SECRET_ENV = ETC / "secret-env.next.json"

RUN = Path("/run/gb10")
JOBS = RUN / "jobs"
STATUS = RUN / "status"
LOCK = Path("/run/gb10-lock.json")

NETPLAN = Path("/etc/netplan/70-gb10-fabric.yaml")
SYSCTL = Path("/etc/sysctl.d/70-gb10-fabric.conf")
UNITS = Path("/etc/systemd/system")
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

# Folders that one node fills and the others copy, by kind.
ARTIFACTS = {
    "models": STATE / "models",
    "packages": STATE / "packages",
    "sources": STATE / "sources",
    "images": STATE / "images",
    "nccl": OPT / "nccl",
}
