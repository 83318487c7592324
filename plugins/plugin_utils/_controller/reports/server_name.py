"""Choose the host name for a gateway with a TLS certificate, and warn if clients will reject the certificate."""

import contextlib
import re
import socket
from collections.abc import Iterator
from datetime import UTC, datetime
from urllib.parse import urlsplit

from cryptography import x509

from ..config import tls
from ..config.findings import Finding, Refusal
from ..config.settings import Settings, SharedSettings

_HOST_NAME = re.compile(r"(\*\.)?([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*")


def of_inventory(settings: Settings) -> str | None:
    """Return the inventory's certificate, or None if it is unreadable here. Only a run needs to read it."""
    with contextlib.suppress(Refusal):
        return tls.certificate(settings)
    return None


def _parse(pem: str | None) -> x509.Certificate | None:
    """Return the server's own certificate. A damaged file gives None; the damage check reports it."""
    with contextlib.suppress(Refusal):
        return tls.chain(pem or "")[0]
    return None


def _names(certificate: x509.Certificate) -> tuple[list[str], list[str]]:
    """Return a certificate's host names and addresses. Like curl and Python, fall back on the common name."""
    try:
        others = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (x509.ExtensionNotFound, x509.DuplicateExtension, ValueError):
        others = x509.SubjectAlternativeName([])
    common = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    names = [name.lower() for name in others.get_values_for_type(x509.DNSName) or [str(each.value) for each in common]]
    usable = [name for name in names if _HOST_NAME.fullmatch(name) and _label(name) != "localhost"]
    return usable, list(map(str, others.get_values_for_type(x509.IPAddress)))


def _label(host: str) -> str:
    return host.lower().partition(".")[0]


def _covers(certificate: x509.Certificate, host: str) -> bool:
    names, addresses = _names(certificate)
    return host in addresses or bool({host.lower(), f"*.{host.lower().partition('.')[2]}"} & {*names})


def _node_named(settings: SharedSettings, host: str) -> str | None:
    """Return the node whose inventory name or ansible_host has the same first DNS label as `host`."""
    return next((node.name for node in settings.nodes if _label(host) in map(_label, (node.name, node.host))), None)


def _candidates(settings: SharedSettings, certificate: x509.Certificate) -> list[str]:
    """Return the host names that a certificate covers, the likeliest to lead to the gateway first."""
    head, (names, _) = settings.first, _names(certificate)
    known = [name for name in (head.host, head.name) if _covers(certificate, name)]
    completed = [_label(head.name) + name[1:] for name in names if name.startswith("*") and head.name[0].isalpha()]
    # A wildcard is commonly issued together with its bare domain, which is some web site.
    domains = [name for name in names if f"*.{name}" in names]
    plain = [name for name in names if not name.startswith("*") and name not in domains]
    if settings.api_address:
        likely = [name for name in plain if not _node_named(settings, name)]
    else:
        likely = known + [name for name in plain if _node_named(settings, name) == head.name]
        likely += [name for name in plain if not _node_named(settings, name)]
    return list(filter(_HOST_NAME.fullmatch, dict.fromkeys([*likely, *known, *completed, *domains, *plain])))


def _addresses(host: str) -> set[object]:
    try:
        return {entry[4][0] for entry in socket.getaddrinfo(host, None)}
    except (OSError, UnicodeError):
        return set()


def host(settings: SharedSettings, address: str, pem: str | None) -> str:
    """Return the gateway's address if clients accept the certificate there, and otherwise a name that it covers.

    This machine's resolver is used only to choose between several names, since clients may know names that it does not.
    """
    certificate = _parse(pem)
    if not certificate or _covers(certificate, address) or not (names := _candidates(settings, certificate)):
        return address
    if len(names) == 1:
        return names[0]
    wanted = _addresses(address)
    return next((name for name in names if _addresses(name) & wanted), names[0])


def url(settings: SharedSettings, by_address: str, pem: str | None) -> str:
    """Return the API's URL for clients, from the one with the gateway's address."""
    address = urlsplit(by_address).netloc.rpartition(":")[0]
    return by_address.replace(f"//{address}:", f"//{host(settings, address, pem)}:", 1)


def ended(pem: str | None) -> Iterator[Finding]:
    """Warn if the certificate has expired."""
    if certificate := _parse(pem):
        # Ubuntu 24.04 has cryptography 41, which lacks not_valid_after_utc.
        end = getattr(certificate, "not_valid_after_utc", None) or certificate.not_valid_after.replace(tzinfo=UTC)
        if end < datetime.now(UTC):
            message = f"The gateway's certificate ended on {end:%Y-%m-%d at %H:%M} UTC, so clients reject it."
            yield Finding("gateway", "warn", message, "Renew spark_tls_certificate, and run `gb10 up`.")


def unfit(settings: Settings, shown: str, pem: str | None) -> Iterator[Finding]:
    """Warn if the host that clients are given is not in the certificate, or does not follow the floating address."""
    certificate = _parse(pem)
    if certificate and not _covers(certificate, shown):
        message = f"spark_tls_certificate covers neither {shown} nor a host name, so clients reject it."
        yield Finding("gateway", "warn", message, "Have one issued with the address or a name as subjectAltName.")
    elif settings.api_address and shown != settings.api_address and (node := _node_named(settings, shown)):
        message = f"Clients that use {shown}, which spark_tls_certificate covers, depend on {node}."
        remedy = f"Give them a name that leads to {settings.api_address}, and have the certificate list it."
        yield Finding("gateway", "warn", message, remedy)
