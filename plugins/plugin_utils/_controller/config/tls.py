"""Read and check the gateway's certificate and key, before any node changes."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from .findings import Finding, Refusal
from .settings import Settings
from .variables import KEPT

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END \1-----", re.DOTALL)
_PEM = serialization.Encoding.PEM


def findings(settings: Settings) -> Iterator[Finding]:
    if settings.tls_key and not settings.tls_certificate:
        message = "spark_tls_key is set without spark_tls_certificate."
        yield Finding("gateway", "fail", message, "Set both for HTTPS, or neither for HTTP.")


def _text(name: str, value: str) -> str:
    """Return the variable's PEM text. Errors never show a value that could be a key without its first line."""
    if "-----BEGIN" in value:
        return value
    path = value.strip()
    shown = f" ({path})" if re.fullmatch(r".{1,200}\.\w{1,8}", path) else ""
    try:
        data = Path(path).expanduser().read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or "Not a path"
        raise Refusal(
            f"{name} is neither PEM text nor a file that the controller can read{shown}: {reason}. Give the text "
            "from its -----BEGIN line on, or a path such as {{ inventory_dir }}/tls.pem."
        ) from None
    if data.startswith(b"$ANSIBLE_VAULT"):
        raise Refusal(f"{name} names a file in Ansible Vault. Let Ansible open it: {{{{ lookup('file', PATH) }}}}.")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8", "replace")


def _blocks(text: str, kind: str) -> list[bytes]:
    """Return the PEM blocks of one kind, repairing line breaks that YAML's folding or an editor changed."""
    return [
        "\n".join([f"-----BEGIN {label}-----", *body.split(), f"-----END {label}-----\n"]).encode()
        for label, body in _BLOCK.findall(text.replace("\\n", "\n"))
        if label.endswith(kind)
    ]


def chain(text: str) -> list[x509.Certificate]:
    """Return the certificates in a PEM text. Refuse a text that has none."""
    try:
        found = [x509.load_pem_x509_certificate(block) for block in _blocks(text, "CERTIFICATE")]
    except ValueError:
        raise Refusal("spark_tls_certificate has a damaged certificate. Copy it again from its source.") from None
    if not found:
        raise Refusal(
            "spark_tls_certificate has no certificate in PEM, which starts with -----BEGIN CERTIFICATE-----. Convert "
            "another format with openssl x509 or openssl pkcs12."
        )
    return found


def _key(name: str, text: str) -> PrivateKeyTypes:
    blocks = _blocks(text, "PRIVATE KEY")
    if not blocks:
        raise Refusal(f"{name} has no private key in PEM. Set spark_tls_key to the certificate's key.")
    if b"ENCRYPTED\n" in blocks[0] or b"BEGIN ENCRYPTED" in blocks[0]:
        raise Refusal(
            f"The private key in {name} has a passphrase, which the gateway cannot type when it starts. Take it off "
            "with openssl pkey, and keep the result in Ansible Vault."
        )
    try:
        return serialization.load_pem_private_key(blocks[0], None)
    except (ValueError, UnsupportedAlgorithm):
        raise Refusal(f"The private key in {name} is damaged or not a TLS key. Copy it again.") from None


def _public(holder: x509.Certificate | PrivateKeyTypes) -> bytes:
    return holder.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def certificate(settings: Settings) -> str | None:
    """Return the chain, with the server's certificate first, and its key as one PEM text; None without TLS."""
    if not settings.tls_certificate or settings.tls_certificate == KEPT:
        return None
    text = _text("spark_tls_certificate", settings.tls_certificate)
    given = chain(text)
    if settings.tls_key:
        key = _key("spark_tls_key", _text("spark_tls_key", settings.tls_key))
    else:
        key = _key("spark_tls_certificate", text)
    own = next((entry for entry in given if _public(entry) == _public(key)), None)
    if own is None:
        raise Refusal(
            f"The private key does not belong to spark_tls_certificate ({given[0].subject.rfc4514_string()}). Set "
            "spark_tls_key to the key with which that certificate was requested."
        )
    ordered = [own, *(entry for entry in given if entry != own)]
    secret = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return b"".join([*(entry.public_bytes(_PEM) for entry in ordered), secret]).decode()
