"""Keep the unit gb10-router on this node's program, and remove it."""

from ..base import systemd
from ..base.process import attempt, run
from ..base.store import file_sha256, read_json, read_text
from ..base.unit_files import unit_file
from ..schema import paths
from ..schema.json_values import digest
from ..schema.unit_names import BY_NAME

UNIT = "gb10-router"
SOCKET, STARTED = paths.ROUTER_RUN / "router.sock", paths.ROUTER_RUN / "started.json"


def fingerprint() -> str:
    return digest([file_sha256(paths.RUNTIME), read_text(unit_file(UNIT))])


def renew(check_mode: bool) -> bool:
    """Restart a router that runs an older program or unit, and tell whether there is one. That cuts no stream."""
    if not SOCKET.exists() or (read_json(STARTED) or {}).get("fingerprint") == fingerprint():
        return False
    if not check_mode:
        run(["systemctl", "daemon-reload"])
        run(["systemctl", "try-restart", UNIT])
    return True


def remove(check_mode: bool) -> bool:
    """Remove the unit and its counts, of which the nodes have copies, and end the workers that outlast a stop."""
    if not check_mode and unit_file(UNIT).exists():
        attempt(["systemctl", "stop", UNIT])
        attempt(["systemctl", "kill", "--signal=KILL", UNIT])
    files = [*BY_NAME[UNIT].other_files, paths.ROUTER_RUN, paths.OWN_USAGE.parent]
    return systemd.remove_service(unit_file(UNIT), files, check_mode)
