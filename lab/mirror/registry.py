"""The read side of a container registry, over folders that hold an OCI image layout."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from pathlib import Path

from lab.mirror.reply import NOT_FOUND, Reply, as_json

_ROUTE = re.compile(r"([a-z0-9][a-z0-9/_-]*)/(manifests|blobs)/(\w[\w.:-]*)")
_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_LOGIN = as_json(
    {"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]},
    401,
    {"WWW-Authenticate": 'Basic realm="lab"'},
)


def answer(root: Path, path: str, authorization: str) -> Reply:
    """`root/<name>/<tag>/` is an unpacked `docker save`. With `user:password` in `root/.login`, a login is needed."""
    login = root / ".login"
    if login.exists() and authorization != f"Basic {base64.b64encode(login.read_bytes().strip()).decode()}":
        return _LOGIN
    if not path:
        return as_json({})
    if not (route := _ROUTE.fullmatch(path)):
        return NOT_FOUND
    name, kind, reference = route.groups()
    if (index := root / name / reference / "index.json").exists():
        reference = json.loads(index.read_text())["manifests"][0]["digest"]
    blob = next((root / name).glob(f"*/blobs/sha256/{reference.removeprefix('sha256:')}"), None)
    if blob is None:
        return as_json({"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}, 404)
    if kind == "blobs":
        return Reply(blob)
    digest = f"sha256:{hashlib.sha256(blob.read_bytes()).hexdigest()}"
    return Reply(blob, 200, {"Docker-Content-Digest": digest}, _MANIFEST)
