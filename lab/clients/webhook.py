"""A webhook on the lab's LAN that keeps what is posted to it."""

import json
from typing import Any

from lab.owner import Owner, eventually

SECRET = "s3cret-hook"
_FILE = "/var/tmp/posted.jsonl"
_SERVER = f"""
import http.server
class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/{SECRET}":
            open("{_FILE}", "ab", 0).write(body + b"\\n")
        self.send_response(204)
        self.end_headers()
http.server.HTTPServer(("", 9999), Hook).serve_forever()
"""


def start(owner: Owner) -> str:
    """Start the webhook and return its URL."""
    forget(owner)
    owner.lab.exec("lan", "systemd-run", "--unit=webhook", "python3", "-c", _SERVER)
    return f"http://{owner.lab.address('lan')}:9999/{SECRET}"


def posted(owner: Owner) -> list[dict[str, Any]]:
    return [json.loads(line) for line in owner.sh("lan", f"cat {_FILE}").splitlines()]


def heard(owner: Owner) -> list[str]:
    """Return each post as `ALERT NODE STATUS`."""
    return [f"{each['alert']} {each['node']} {each['status']}" for each in posted(owner)]


def await_posts(owner: Owner, *wanted: str, seconds: float = 150) -> None:
    """Wait for these posts, each of which has to come once."""
    try:
        eventually(lambda: {*wanted} <= {*heard(owner)}, seconds)
    finally:
        assert [heard(owner).count(each) for each in wanted] == [1] * len(wanted), heard(owner)


def forget(owner: Owner) -> None:
    owner.sh("lan", f": > {_FILE}")
