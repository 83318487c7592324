"""The type of an untyped JSON object, and a short digest of any JSON value."""

import hashlib
import json
from typing import Any

Json = dict[str, Any]


def digest(value: object) -> str:
    """Return a 12-character hash of a JSON value. The order of keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
