"""The owner's variables for Ray and vLLM. Any of them may be a secret, so no value of theirs leaves the node.

They reach a module in an argument of their own, and are stored beside the deployment. The deployment's `public_env`
names the variables that we chose. A deployment without that list mixes the owner's with ours, so all values are hidden.
"""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from ..schema.deployments import Deployment, RehearsalRequest, UnitSpec
from ..schema.json_values import Json
from ..schema.paths import EXTRA
from ..schema.slots import Slot
from . import credentials

BLANK = "********"
MODEL_FILES = "{model_files}"
_FLAG_VALUES = ("0", "1")
_Spec = TypeVar("_Spec", UnitSpec, RehearsalRequest)


def filled(env: Mapping[str, str], model_path: str) -> dict[str, str]:
    """Replace `{model_files}` in each value with the folder of the model's extra files."""
    return {name: value.replace(MODEL_FILES, f"{model_path}/{EXTRA}") for name, value in env.items()}


def joined(spec: _Spec, env: Mapping[str, str]) -> _Spec:
    """Return a unit's spec with the owner's variables added. They override ours."""
    return {**spec, "env": {**spec["env"], **env}}


def masked(env: Mapping[str, str], public: Collection[str] = ()) -> dict[str, str]:
    """Blank every value but 0, 1 and those of the `public` names."""
    return {name: value if name in public or value in _FLAG_VALUES else BLANK for name, value in env.items()}


def masked_units(units: Mapping[str, UnitSpec], public: Collection[str]) -> dict[str, UnitSpec]:
    return {unit: {**spec, "env": masked(spec["env"], public)} for unit, spec in units.items()}


def shown(document: Mapping[str, Any] | None, env: Mapping[str, str]) -> Json | None:
    """Return a deployment as it may be printed, with the owner's variables under `owners_env`."""
    if not document:
        return None
    units = masked_units(document.get("units", {}), document.get("public_env", ()))
    return {**document, "units": units, "owners_env": masked(env)}


def differs(slot: Slot, document: Json | None, wanted: Mapping[str, str]) -> bool:
    """Tell whether the owner's variables in the deployment differ from the `wanted` ones."""
    return document is not None and filled(wanted, document.get("model", {}).get("path", "")) != credentials.env(slot)


def before_and_after(
    slot: Slot, old: Json | None, new: Deployment | None, env: Mapping[str, str]
) -> tuple[Json | None, Json | None]:
    """Return the old and the new deployment as --diff shows them. A masked value that changes is marked as changed."""
    present = credentials.env(slot)
    if old and new:
        old = {"public_env": new.get("public_env", []), **old}
    before, after = shown(old, present), shown(new, env)
    if after:
        changed = [
            name for name, value in env.items() if present.get(name, value) != value and value not in _FLAG_VALUES
        ]
        after["owners_env"] |= dict.fromkeys(changed, f"{BLANK} (changed)")
    return before, after
