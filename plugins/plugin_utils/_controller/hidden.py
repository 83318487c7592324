"""The inventory's secrets, so that they can be blanked out of logs."""

from __future__ import annotations

import contextlib
import re
from urllib.parse import unquote

from . import gateway_plan, private
from .findings import Refusal
from .settings import Settings


def _url_credentials(texts: list[str | None]) -> list[str]:
    """A password may also be printed without its URL. With no password, the user is a token."""
    found = [each.rpartition(":")[2] for text in texts for each in re.findall(r"://([^/\s]+)@", text or "")]
    return [*found, *map(unquote, found)]


def _tls(settings: Settings) -> list[str]:
    """The key as the inventory has it, and as the gateway gets it."""
    texts = [settings.tls_key or "", settings.tls_certificate or ""]
    with contextlib.suppress(Refusal):
        texts.append(gateway_plan.certificate(settings) or "")
    return [key for text in texts for key in re.findall(r"BEGIN [A-Z ]*PRIVATE KEY-----(.+?)-----END", text, re.DOTALL)]


def secrets(settings: Settings, node: str) -> list[str]:
    """A worker is not told those that only the head ever gets."""
    env = {**private.proxies(settings)["env"], **{name: value or "" for name, value in settings.env.items()}}
    found = [settings.api_key, *(value for name, value in env.items() if private.is_secret(name, value))]
    found += [str(value) for name, value in settings.vllm_args.items() if private.is_secret(name.replace("-", "_"), "")]
    urls = []
    if node == settings.head.name:
        found += [*private.downloads(settings)["secrets"], *_tls(settings)]
        urls = [settings.package_index, *settings.package_extra_indexes, settings.nccl_repo, settings.nccl_archive]
    return [secret for secret in [*found, *_url_credentials([*found, *urls])] if secret]
