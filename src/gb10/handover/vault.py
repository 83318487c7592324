"""Encrypt and decrypt with Ansible Vault, under the password that a command's options name."""

import sys

from ansible.errors import AnsibleError
from ansible.parsing.vault import VaultLib, VaultSecret

from .. import inventory
from ..errors import BadInput
from ..options import Target


def passwords(target: Target, is_new: bool = False) -> list[bytes]:
    """Return the vault passwords. Without any, ask at the terminal; a new one that is typed is asked twice."""
    try:
        given = inventory.vault_secrets(target.vault_id, target.vault_password_file, target.ask_vault_pass)
    except AnsibleError as error:
        raise BadInput(str(error)) from None
    found = [bytes(secret.bytes) for _, secret in given]
    is_typed = not found or (target.ask_vault_pass and len(found) == 1)
    if not found and not sys.stdin.isatty():
        raise BadInput(
            "This needs a vault password, and there is no terminal to ask on: add --vault-password-file FILE."
        )
    found = found or [inventory.password("Vault password").encode()]
    if is_new and is_typed and inventory.password("Vault password, again").encode() != found[0]:
        raise BadInput("The two passwords differ, so nothing was written.")
    return found


def encrypt(data: bytes, password: bytes) -> bytes:
    return bytes(VaultLib().encrypt(data, VaultSecret(password)))


def decrypt(data: bytes, candidates: list[bytes]) -> bytes | None:
    """Return the plain text, or None if no password opens it."""
    try:
        return bytes(VaultLib([("default", VaultSecret(each)) for each in candidates]).decrypt(data))
    except AnsibleError:
        return None
