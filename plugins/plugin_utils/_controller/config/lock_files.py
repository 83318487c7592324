"""Read the shipped lock files and the owner's, on the controller."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import variables
from .findings import Refusal
from .settings import ModelSettings, Settings


@dataclass(frozen=True)
class Locks:
    """The lock files on the controller. They are read before planning, which does no I/O."""

    shipped: Mapping[str, str]
    owners: str | None
    tools: str


def read_locks(settings: Settings | ModelSettings) -> Locks:
    roles = variables.COLLECTION / "roles"
    versions = sorted(
        {each.vllm_version for each in (settings.models if isinstance(settings, Settings) else [settings])}
    )
    shipped = [path for version in versions for path in (roles / "vllm_env/files/locks").glob(f"vllm-{version}-*.txt")]
    try:
        owners = Path(settings.vllm_lock).expanduser().read_text("utf-8-sig") if settings.vllm_lock else None
    except (OSError, UnicodeError) as error:
        raise Refusal(f"spark_vllm_lock cannot be read on the controller: {error}") from None
    tools = (roles / "node_base/files/tools.txt").read_text("utf-8")
    return Locks({path.name: path.read_text("utf-8") for path in shipped}, owners, tools)
