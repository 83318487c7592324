"""Read the counts of requests and tokens."""

from ..base.errors import NodeError
from ..gateway import usage
from ..schema import paths
from ..schema.json_values import Json


def read(_: bool, since: str = "") -> Json:
    """Return the rows from a day on, of this node's router and of its copy of all, and why a file could not be read."""
    found, faults = [], []
    for path in (paths.OWN_USAGE, paths.USAGE):
        try:
            found += usage.rows(path, since)
        except NodeError as error:
            faults.append(str(error))
    return {"usage": list(map(list, usage.latest(found))), "usage_faults": faults}
