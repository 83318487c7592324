"""An inventory as plain data: a tree of `hosts` and `vars`, in which a marker can take the place of each secret."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .....module_utils._node.schema.json_values import Json
from .. import argument_secrets, models, spelling, variables
from ..settings import PER_HOST, Settings
from ..variables import KEPT

Path = tuple[str, ...]
_OPTIONS = ("spark_vllm_args", "args", "spark_recipe_defaults", "recipe_defaults", "spark_nccl_make_args")


def _model_entry(entry: Mapping[str, Any]) -> Json:
    def typed(key: str, value: Any) -> Any:
        if key in models.VARIABLES:
            return variables.convert(f"spark_{models.VARIABLES[key]}", value)
        if key == "adapters":
            return {name: str(place) for name, place in spelling.by_name(value).items()}
        if key == "on_request":
            return models.is_on_request(value)
        return float(str(value)) if key in ("memory", "idle_minutes") else spelling.as_names(value)

    return {key: typed(key, value) for key, value in entry.items() if value not in (None, "")}


def _key_entry(settings: Settings, name: str) -> Json:
    key = settings.api_keys[name]
    given = {"key": key.value, "models": key.models and list(key.models), "access": key.access != "api" and key.access}
    return {field: value for field, value in (given | dict(key.limits)).items() if value}


def of(settings: Settings) -> Json:
    """Return the variables that the inventory sets, in their types."""
    given = {name: settings.given[name] for name in settings.all_names}
    first, shared = given[settings.first.name], {}
    hosts: Json = {node.name: {"ansible_host": node.host, "spark_node": node.number} for node in settings.all_nodes}
    for name in (name for name in variables.declared() if name != "spark_node"):
        values = {host: variables.convert(name, each.get(name)) for host, each in given.items() if name in PER_HOST}
        if any(value != values[settings.first.name] for value in values.values()):
            hosts = {host: own | ({name: values[host]} if values[host] else {}) for host, own in hosts.items()}
        elif first.get(name) not in (None, ""):
            shared[name] = variables.convert(name, first[name])
    if settings.entries:
        shared["spark_models"] = {name: _model_entry(entry) for name, entry in settings.entries.items()}
    if "spark_api_keys" in shared:
        shared["spark_api_keys"] = {name: _key_entry(settings, name) for name in settings.api_keys}
    return dict(variables.plain({"hosts": hosts, "vars": shared}))


def as_hosts(tree: Json) -> dict[str, Json]:
    """Return each host's variables."""
    return {name: tree["vars"] | own for name, own in tree["hosts"].items()}


def _is_secret(path: Path, value: Any) -> bool:
    place = path[2:] if path[0] == "hosts" else path[3:] if path[1:2] == ("spark_models",) else path[1:]
    match place:
        case ("spark_api_key" | "spark_tls_certificate" | "spark_tls_key" | "spark_alert_url",):
            return True
        case ("spark_api_keys", _, "key"):
            return True
        case ("spark_env" | "env", _) | ("spark_vllm_source" | "spark_triton_source", "env", _):
            return value not in (None, 0, 1, "0", "1")
        case (variable, option) if variable in _OPTIONS:
            return value == KEPT or any(argument_secrets.values(option, value))
    return False


def with_secrets(tree: Any, replace: Callable[[str, Any], Any], path: Path = ()) -> Any:
    """Return the tree with each secret replaced by what the function makes of its path and its value."""
    if path and _is_secret(path, tree):
        return replace("/".join(path), tree)
    if isinstance(tree, dict):
        return {key: with_secrets(value, replace, (*path, key)) for key, value in tree.items()}
    return tree


def hide(tree: Json) -> tuple[Json, Json]:
    """Return the tree without its secrets, and the secrets by their paths. One that is unknown stays a marker."""
    secrets: Json = {}

    def take(path: str, value: Any) -> str:
        secrets[path] = value
        return KEPT

    return with_secrets(tree, take), secrets


def reveal(tree: Json, secrets: Mapping[str, Any]) -> Json:
    """Return the tree with these secrets in the place of its markers."""
    return dict(with_secrets(tree, lambda path, value: secrets.get(path, KEPT) if value == KEPT else value))


def unknown(tree: Json) -> list[str]:
    """Return the paths of the markers."""
    return [path for path, value in hide(tree)[1].items() if value == KEPT]


def _settings(tree: Json) -> Iterator[tuple[str, Any]]:
    for name, own in tree["hosts"].items():
        yield name, {key: value for key, value in own.items() if key != "ansible_host"}
    for name, value in tree["vars"].items():
        if name == "spark_models":
            yield from ((f"{key} of {model}", each) for model, entry in value.items() for key, each in entry.items())
        elif name == "spark_api_keys":
            yield from ((f"the key {key}", entry) for key, entry in value.items())
        elif value != variables.convert(name, None):
            yield name, value


def differences(one: Json, other: Json) -> list[str]:
    """Name the settings in which two trees differ. A secret that either does not know counts as the same."""
    one, other = reveal(one, hide(other)[1]), reveal(other, hide(one)[1])
    ours, theirs = dict(_settings(one)), dict(_settings(other))
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
