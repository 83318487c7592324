"""Collect the inventory's secrets, so that they can be blanked out of logs."""

import contextlib
import re
from typing import TypedDict
from urllib.parse import unquote

from . import argument_secrets, secrets, tls
from .findings import Refusal
from .settings import Settings


class Redactions(TypedDict):
    """The arguments of a `Scrubber`."""

    secrets: list[str]
    variables: list[str]


def _url_credentials(texts: list[str | None]) -> list[str]:
    """Return the passwords in URLs, which may also be printed alone. With no password, the user is a token."""
    found = [each.rpartition(":")[2] for text in texts for each in re.findall(r"://([^/\s]+)@", text or "")]
    return [*found, *map(unquote, found)]


def _tls(settings: Settings) -> list[str]:
    """Return the TLS key's text, as the inventory has it and as the gateway gets it."""
    texts = [settings.tls_key or "", settings.tls_certificate or ""]
    with contextlib.suppress(Refusal):
        texts.append(tls.certificate(settings) or "")
    return [key for text in texts for key in re.findall(r"BEGIN [A-Z ]*PRIVATE KEY-----(.+?)-----END", text, re.DOTALL)]


def of(settings: Settings, node: str) -> Redactions:
    """Return the secrets to blank out of a node's logs. A worker's list omits those that only the head gets."""
    is_head = node in (settings.head.name, settings.first.name)
    downloads = secrets.downloads(settings) if is_head else secrets.proxies(settings)
    # Ray copies the workers' lines into the head's log.
    hosts = settings.names if is_head else [node]
    env = [entry for view in settings.models for name in hosts for entry in secrets.env(view.on(name)).items()]
    named = [*env, *downloads["env"].items(), *(entry for view in settings.models for entry in view.vllm_args.items())]
    found = [settings.api_key, settings.alert_url, *(key.value for key in settings.api_keys.values())]
    found += [each for name, value in named for each in argument_secrets.values(name, value)]
    urls = []
    if node in settings.gateways:
        found += _tls(settings)
    if is_head:
        found.append(downloads["hf_token"])
        urls = [settings.package_index, *settings.package_extra_indexes, settings.nccl_repo, settings.nccl_archive]
    known = [secret for secret in [*found, *_url_credentials([*found, *urls])] if secret]
    return Redactions(secrets=known, variables=[*(value for _, value in env), *downloads["secrets"]])
