"""The version of this collection, and the versions of ansible-core that it runs on."""

import json
import sys

import yaml
from ansible import release

from .findings import Refusal
from .variables import COLLECTION

OLDEST_ANSIBLE = (2, 19)


def of_collection() -> str:
    """Return the collection's version. ansible-galaxy installs a manifest in place of galaxy.yml."""
    if (manifest := COLLECTION / "MANIFEST.json").exists():
        return str(json.loads(manifest.read_bytes())["collection_info"]["version"])
    return str(yaml.safe_load((COLLECTION / "galaxy.yml").read_bytes())["version"])


def require_ansible() -> None:
    """Refuse an ansible-core that is too old. Ansible itself only warns of it, and goes on."""
    if tuple(map(int, release.__version__.split(".")[:2])) < OLDEST_ANSIBLE:
        oldest = ".".join(map(str, OLDEST_ANSIBLE))
        raise Refusal(
            f"gb10.cluster needs ansible-core {oldest} or newer, and {sys.executable} has {release.__version__}. "
            f"Run `pip install 'ansible-core>={oldest}' netaddr` in a virtual environment, and use that one's commands."
        )
