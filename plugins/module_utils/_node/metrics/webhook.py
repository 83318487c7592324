"""Post an alert to spark_alert_url, in the form that its receiver wants, and each only once."""

import base64
import http.client
import json
import threading
import urllib.request
from dataclasses import asdict, dataclass
from urllib.parse import unquote, urlsplit

from ..base.errors import NodeError
from ..base.store import read_json, read_text, write_json
from ..schema import paths

_posting = threading.Lock()
_remembered: dict[str, str] = {}  # a copy in memory, for when the disk is full


@dataclass(frozen=True)
class Alert:
    alert: str
    node: str
    model: str
    summary: str
    remedy: str
    status: str = "firing"  # or "resolved"

    @property
    def text(self) -> str:
        return f"Resolved: {self.summary}" if self.status == "resolved" else f"{self.summary} {self.remedy}"


def request(url: str, alert: Alert) -> urllib.request.Request:
    parts, headers = urlsplit(url.removeprefix("ntfy+")), {"Content-Type": "application/json"}
    login, _, place = parts.netloc.rpartition("@")
    if url.startswith("ntfy+") or "ntfy" in (parts.hostname or ""):
        body = alert.text
        tags = "white_check_mark" if alert.status == "resolved" else "warning"
        headers = {"Content-Type": "text/plain; charset=utf-8", "Title": alert.alert, "Tags": tags}
    elif parts.hostname == "hooks.slack.com":  # it takes these three for markup
        body = json.dumps({"text": alert.text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")})
    else:
        body = json.dumps({**asdict(alert), "text": alert.text})
    if login:
        user, _, password = map(unquote, login.partition(":"))
        headers["Authorization"] = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
    return urllib.request.Request(parts._replace(netloc=place).geturl(), body.encode(), headers)


def _posted() -> dict[str, str]:
    """Return the status that was last posted of each occurrence."""
    return dict((read_json(paths.POSTED_ALERTS) or {}).get("posted", {})) | _remembered


def post(occurrence: str, alert: Alert) -> None:
    """Post that an alert fires or is resolved, once for each `occurrence`. Raises NodeError if posting fails."""
    with _posting:
        before, url = _posted().get(occurrence), (read_text(paths.ALERT_URL) or "").strip()
        if not url or before == alert.status or (alert.status == "resolved" and not before):
            return
        try:
            urllib.request.urlopen(request(url, alert), timeout=8).close()
        except (OSError, http.client.HTTPException) as error:  # the text of these never has the URL
            raise NodeError(f"Could not post {alert.alert} to spark_alert_url: {error}") from None
        _remembered[occurrence] = alert.status
        # An occurrence that has ended is forgotten, since only a known one is ever called resolved.
        write_json(paths.POSTED_ALERTS, {"posted": {name: s for name, s in _posted().items() if s != "resolved"}})
