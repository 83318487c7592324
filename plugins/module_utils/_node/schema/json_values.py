"""JSON values that have no record of their own, and the short name of any value."""

import hashlib
import json
from typing import Any

Json = dict[str, Any]


def digest(value: object) -> str:
    """A short name for any JSON value; the order of keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
