"""Check variables beyond their types: normalise accepted spellings, and refuse values that cannot work."""

import contextlib
import ipaddress
import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from netaddr import AddrFormatError, IPNetwork, IPSet

from . import api_keys, memory_budget, serve_args
from .variables import KEPT

_SET_BY_PLAN = {
    "model": "set spark_model",
    "host": "the gateway listens on all of the head's addresses",
    "port": "set spark_api_port",
    "uds": "the API listens on spark_api_port",
    "api-key": "set spark_api_key, which stays out of process arguments",
    "hf-token": "set spark_hf_token, which stays out of process arguments",
    "revision": "set spark_model_revision",
    "distributed-executor-backend": "set spark_executor",
    **dict.fromkeys(("nnodes", "node-rank", "master-addr", "master-port", "headless"), "it follows from the nodes"),
    **dict.fromkeys(("ssl-keyfile", "ssl-certfile"), "set spark_tls_certificate and spark_tls_key"),
}
_ENV_SET_BY_PLAN = {
    "VLLM_API_KEY": "set spark_api_key",
    **dict.fromkeys(("VLLM_HOST_IP", "RAY_ADDRESS"), "it follows from the nodes' addresses"),
}
_DEFAULT_STORE = "/var/lib/gb10/models"
_CLEARED_FOLDERS = re.compile(r"/(var/(lib|cache|log)/gb10|(opt|etc)/gb10|run|tmp|var/tmp|dev|proc|sys)(?=/|$)")
_UNUSABLE = IPSet(["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"])


def _version(text: str) -> str:
    found = re.fullmatch(r"[vV]?(\d+\.\d+)(\.\d+)?((?:rc|a|b|\.post|\.dev|\.)\d+)*(\+[\w.]+)?", text)
    if not found:
        raise ValueError(f"is '{text}', and must be an exact version such as \"0.34.0\"")
    bare = text.lstrip("vV")
    return bare if found[2] else f"{found[1]}.0{bare.removeprefix(found[1])}"


def _model(text: str) -> str:
    if text.startswith("/"):
        return text.rstrip("/") or "/"
    name = re.sub(r"^(https?://)?(huggingface\.co|hf\.co)/|^hf://", "", text).rstrip("/")
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name, re.ASCII):
        raise ValueError(
            f"is '{text}', and must be a Hugging Face id such as Qwen/Qwen3-8B, or the absolute path of a folder on "
            "the head"
        )
    return name


def _store(text: str) -> str:
    path = posixpath.normpath("/" + text.lstrip("/"))
    if not text.startswith("/") or path == "/" or not path.isprintable():
        raise ValueError(f"is {text!r}, and must be the absolute path of a folder, such as /mnt/weights/gb10")
    if path != _DEFAULT_STORE and (found := _CLEARED_FOLDERS.match(path)):
        raise ValueError(f"is '{text}', and a boot or an uninstall would clear {found[0]}. Choose another place")
    return path


def _caches(folders: list[str]) -> list[str]:
    for folder in folders:
        if not re.match(r"(~?/+)[^/]", folder):
            raise ValueError(f"has {folder!r}, which must be a folder's absolute path, or begin with ~/")
    return folders


def _fabric_network(text: str) -> str:
    try:
        network = IPNetwork(text, version=4)
    except (AddrFormatError, ValueError):
        network = None
    if network is None or text.count(".") != 3 or int(network.ip) % 256 or network.ip in _UNUSABLE:
        raise ValueError(f"is '{text}', and must be where the fabric's /24s start, such as 192.168.100.0")
    return text


def _alert_url(text: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(text.removeprefix("ntfy+"))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and re.fullmatch(r"[!-~]+", text):
            return text
    raise ValueError(
        "must be an http or https URL without spaces, such as https://ntfy.example/TOPIC"
    )  # the URL is a secret, so the message does not show it


def _api_address(text: str) -> str:
    with contextlib.suppress(ValueError):
        if (address := str(ipaddress.IPv4Address(text))) not in _UNUSABLE:
            return address
    raise ValueError(
        f"is {text!r}, and must be a free IPv4 address of the LAN without a port or a /, like 192.168.1.50"
    )


def _variables(given: Mapping[str, Any]) -> dict[str, str | None]:
    for name, value in given.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError(f"has '{name}', which cannot be the name of a variable")
        if isinstance(value, dict | list) or "\0" in str(value):
            raise ValueError(f"gives {name} something other than text or a number")
    return {
        name: None if value is None else str(int(value) if isinstance(value, bool) else value)
        for name, value in given.items()
    }


def _defined(given: Mapping[str, Any]) -> dict[str, str]:
    return {name: value for name, value in _variables(given).items() if value is not None}


def _refuse_planned(names: Mapping[str, Any], planned: Mapping[str, str]) -> None:
    for name in sorted(names.keys() & planned.keys()):
        raise ValueError(f"cannot set {name}: {planned[name]}")


def _env(given: Mapping[str, Any]) -> dict[str, str | None]:
    _refuse_planned(given, _ENV_SET_BY_PLAN)
    return _variables(given)


def _serve_options(given: Mapping[str, Any]) -> dict[str, Any]:
    try:
        options = serve_args.normalise(given)
        serve_args.to_argv(options)
    except ValueError as error:
        raise ValueError(f"cannot be used. {str(error).rstrip('.')}") from None
    _refuse_planned(options, _SET_BY_PLAN)
    if options.get("gpu-memory-utilization") is not None:
        fraction = str(options["gpu-memory-utilization"])
        if not re.fullmatch(r"0?\.\d+", fraction) or not float(fraction):
            raise ValueError(
                f"has gpu-memory-utilization {fraction}, which must be above 0 and below 1: the GPU shares its memory "
                "with the system, and 0.7 to 0.8 is usual"
            )
        options["gpu-memory-utilization"] = float(fraction)
    if (budget := options.get(memory_budget.GIBIBYTES)) is not None and not (
        re.fullmatch(r"\d+(\.\d+)?", str(budget), re.ASCII) and 0 < memory_budget.fraction(options) < 1
    ):
        raise ValueError(f"has {memory_budget.GIBIBYTES} {budget}, which must be a number of GiB that a Spark has")
    return options


def _known_answer(given: Mapping[str, Any]) -> dict[str, str]:
    if given.keys() != {"prompt", "expect"} or any(value is None or not str(value).strip() for value in given.values()):
        raise ValueError("must have a prompt and the text to expect, as in {prompt: '2 + 2 =', expect: '4'}")
    return {name: str(value) for name, value in given.items()}


def _requirements(lines: list[str]) -> list[str]:
    for line in lines:
        if re.search(r"://[^/\s]+@", line):
            raise ValueError("has a URL with credentials; those belong in spark_package_extra_indexes")
        if not re.fullmatch(r"[A-Za-z0-9].*", line):
            raise ValueError(f"has '{line}', which is not a requirement such as name==1.2")
    return sorted(set(lines))


def _matching(pattern: str, expectation: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"must be {expectation}")
        return text

    return check


def _between(low: float, high: float) -> Callable[[float], float]:
    def check(number: float) -> float:
        if not low <= number <= high:
            raise ValueError(f"is {number}, and must be from {low} to {high}")
        return number

    return check


def _source(*more: str) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """Return the rule for a source build, which may have `more` keys than the usual ones."""
    place = r"/[^\0\n]*|(https?|git)://[^\s@?#]+"
    rules: dict[str, tuple[type, str, Callable[[Any], Any]]] = {
        "ref": (str, "text in quotes", _matching(r"\w[\w./+-]*", "a tag, a branch or a commit")),
        "repo": (str, "text", _matching(place, "an https URL without credentials, or a clone's path on the head")),
        "torch": (str, "text in quotes", _matching(r"\d+(\.\w+)+(\+[\w.]+)?", "a version such as 2.9.0+cu130")),
        "packages": (list, "a list", lambda lines: _requirements([str(line) for line in lines])),
        "env": (dict, "a mapping", _build_env),
    }
    known = ["ref", "repo", "packages", "env", *more]

    def check(given: Mapping[str, Any]) -> dict[str, Any]:
        tidied = {}
        for key, value in given.items():
            if key not in known:
                raise ValueError(f"has the key '{key}', and may have {', '.join(known)}")
            kind, form, rule = rules[key]
            if value is None:
                continue
            if not isinstance(value, kind):
                raise ValueError(f"has a value for {key} that must be {form}")
            try:
                tidied[key] = rule(value.strip() if isinstance(value, str) else value)
            except ValueError as error:
                raise ValueError(f"has a value for {key} that {error}") from None
        if given and "ref" not in tidied:
            raise ValueError("needs a ref: a tag, a branch or a commit")
        return tidied

    return check


def _build_env(given: Mapping[str, Any]) -> dict[str, str]:
    _refuse_planned(given, dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), "set spark_source_jobs"))
    return _defined(given)


_sha256 = _matching(r"[0-9a-f]{64}", "64 hexadecimal digits")
_RULES: dict[str, Callable[[Any], Any]] = {
    "spark_alert_url": _alert_url,
    "spark_api_address": _api_address,
    "spark_api_key": _matching(r"[!-~]+", "printable ASCII without spaces"),
    "spark_api_keys": api_keys.read,
    "spark_api_port": _between(1024, 65535),
    "spark_cuda_home": _matching(r"/[\w./+-]+", "an absolute path without spaces"),
    "spark_download_env": _defined,
    "spark_draft_model": _model,
    "spark_engine_port": _between(1024, 65535),
    "spark_env": _env,
    "spark_extra_packages": _requirements,
    "spark_fabric_confirm_timeout": _between(1, 3600),
    "spark_fabric_network": _fabric_network,
    "spark_gpu_clock_limit": _between(200, 4000),
    "spark_hf_token": _matching(r"[!-~]+", "printable ASCII without spaces"),
    "spark_known_answer": _known_answer,
    "spark_api_wait": _between(0, 86400),
    "spark_lock_timeout": _between(10, 86400),
    "spark_metrics_port": _between(1024, 65532),
    "spark_model": _model,
    "spark_model_caches": _caches,
    "spark_model_store": _store,
    "spark_nccl_archive": _matching(r"/.+|https?://\S+", "a URL, or the absolute path of a file on the head"),
    "spark_nccl_archive_sha256": lambda text: _sha256(text.lower().removeprefix("sha256:")),
    "spark_nccl_jobs": _between(1, 256),
    "spark_nccl_make_args": _defined,
    "spark_nccl_ref": _matching(r"\w[\w./-]*", "a tag, a branch or a commit"),
    "spark_nodes_per_replica": _between(1, 16),
    "spark_package_overrides": _requirements,
    "spark_ray_memory_threshold": _between(0.1, 1),
    "spark_ray_object_store_mib": _between(80, 65536),
    "spark_ray_port": _between(1024, 65535),
    "spark_reboot_timeout": _between(10, 86400),
    "spark_source_jobs": _between(1, 256),
    "spark_speed_margin": _between(0, 100),
    "spark_start_timeout": _between(1, 86400),
    "spark_triton_source": _source(),
    "spark_vllm_args": _serve_options,
    "spark_vllm_source": _source("torch"),
    "spark_vllm_version": _version,
    "spark_watchdog_patience": _between(10, 3600),
    "spark_watchdog_port": _between(1024, 65535),
    "spark_watchdog_restarts": _between(1, 100),
}


def tidy(name: str, value: Any) -> Any:
    """Check a variable's value, and return it normalised. Raises ValueError with a message for the owner."""
    if value in (None, KEPT) or name not in _RULES:
        return value
    try:
        return _RULES[name](value)
    except ValueError as error:
        raise ValueError(f"{name} {error}.") from None
