"""Private: give modules their secret arguments from the saved settings, so that -v finds no variable to print."""

import json
from collections.abc import Callable

from ..plugin_utils._controller.config import secrets, tls
from ..plugin_utils._controller.plan import keys
from ..plugin_utils._controller.play.saved_settings import load


def _downloads(handle: str, node: str | None = None, downloader: str | None = None) -> str:
    """Return the download sources and credentials for `downloader` (default: the head). Others get only the proxies."""
    settings = load(handle)
    if node != (downloader or settings.head.name):
        return json.dumps(secrets.proxies(settings))
    return json.dumps(secrets.downloads(settings, weights=downloader is None))


def _owners_envs(handle: str, node: str) -> str:
    return json.dumps({view.name: secrets.env(view.on(node)) for view in load(handle).models})


def _inventory_keys(handle: str) -> str:
    return json.dumps(keys.of_inventory(load(handle)))


def _certificate(handle: str) -> str | None:
    return tls.certificate(load(handle))


def _alert_url(handle: str) -> str | None:
    return load(handle).alert_url


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str | None]]:
        filters = (_downloads, _owners_envs, _inventory_keys, _certificate, _alert_url)
        return {each.__name__: each for each in filters}
