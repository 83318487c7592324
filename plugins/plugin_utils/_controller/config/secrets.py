"""Select the parts of the inventory that may hold secrets. They never enter the plan, which can be printed."""

from ....module_utils._node.base.owners_env import MODEL_FILES
from ....module_utils._node.schema.json_values import Json
from . import presets
from .settings import ModelSettings, Settings


def env(settings: ModelSettings) -> dict[str, str]:
    """Return the variables of `spark_env` and of a recipe, without those that a preset of ours sets to that value."""
    preset = presets.catalogue().get(settings.preset or "")
    ours = [preset.env, *(form.get("env", {}) for form in preset.forms)] if preset else []
    return {
        name: value
        for name, value in settings.env.items()
        if value is not None and (MODEL_FILES in value or not any(each.get(name) == value for each in ours))
    }


def downloads(settings: Settings, weights: bool = True) -> Json:
    """Return a node's download sources and credentials, and the owner's variables for each source build.

    A node that fetches no `weights` does not get the Hub's token.
    """
    given = {name: value for name, value in settings.download_env.items() if weights or name != "HF_TOKEN"}
    in_envs = (view.on(settings.head.name).env.get("HF_TOKEN") for view in settings.models)
    token = next(filter(None, (settings.hf_token, given.get("HF_TOKEN"), *in_envs)), None) if weights else None
    build_env = {"vllm": settings.vllm_source.get("env", {}), "triton": settings.triton_source.get("env", {})}
    return {
        "env": given,
        "build_env": build_env,
        "hf_token": token,
        "index": settings.package_index,
        "extra_indexes": settings.package_extra_indexes,
        "nccl_repo": settings.nccl_repo,
        "nccl_archive": settings.nccl_archive,
        "secrets": [value for each in (given, *build_env.values()) for value in each.values()] + [token] * bool(token),
    }


def proxies(settings: Settings) -> Json:
    """Return only the proxy variables, for a node that downloads nothing but Debian packages."""
    given = {name: value for name, value in settings.download_env.items() if name.lower().endswith("_proxy")}
    return {"env": given, "secrets": list(given.values())}
