"""Read a recipe's environment variables."""

import re
from collections.abc import Mapping
from typing import Any

from .. import setting_rules
from . import shell
from .template import PlaceholderFiller

_TEMPLATE = re.compile(r"(?<!\{)\{(config|launch)\.(\w+)\}")
SECRETS = {"VLLM_API_KEY": "spark_api_key", "HF_TOKEN": "spark_hf_token", "HUGGING_FACE_HUB_TOKEN": "spark_hf_token"}
ADDRESSES = ("VLLM_HOST_IP", "RAY_ADDRESS", "MASTER_ADDR", "MASTER_PORT")
# These describe the author's machines. The plan has its own values, or needs them unset.
AUTHOR_SPECIFIC = re.compile(
    r"\w+_SOCKET_IFNAME|NCCL_IB_(HCA|GID_INDEX|DISABLE)|UCX_NET_DEVICES|RAY_AUTH_\w+|RAY_TMPDIR|CUDA_VISIBLE_DEVICES"
    r"|HOME|PATH|HF_HOME|HF_HUB_(CACHE|OFFLINE)|VLLM_CACHE_ROOT|(TRITON|TORCHINDUCTOR)_CACHE_DIR|CUDA_CACHE_PATH"
)


def read(given: Mapping[str, Any], filler: PlaceholderFiller, version: int) -> tuple[dict[str, str], list[str]]:
    """Return the variables under `env`, and the names of those that only pass on a variable of the author's shell."""

    def configured(match: re.Match[str]) -> str:
        if match[1] == "launch" or filler.values.get(match[2]) is None:
            raise ValueError(f"has {match[0]} under 'env', for which there is no value. Write the value in a copy")
        return filler.value(match[2])

    try:
        texts = setting_rules.tidy("spark_download_env", given)  # the rule for any variables
    except ValueError as error:
        raise ValueError(f"cannot be used: its 'env' {str(error).partition(' ')[2]}") from None
    env: dict[str, str] = {}
    passed_on = []
    for name, text in texts.items():
        if text in (f"${name}", f"${{{name}}}") or name in SECRETS:
            passed_on.append(name)
        else:
            env[name] = shell.expand(text, env) if version == 1 else _TEMPLATE.sub(configured, text)
    return env, passed_on
