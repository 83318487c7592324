"""Why Ansible could not get in to a node, or could not become root there."""

from __future__ import annotations

import re
from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    pattern: str
    cause: str
    advice: str


_QUOTED_LOG = re.compile(r"`journalctl|(The|Its) log ends:")
_ONE_PASSWORD = "If the nodes have different ones, give each host its own {} in an ansible-vault file."
_FAULTS = (
    Fault(
        "changed_host_key",
        r"REMOTE HOST IDENTIFICATION HAS CHANGED|Host key for \S+ has changed",
        "Its host key is not the one that this machine has stored.",
        "If it was reinstalled, remove the old key with `ssh-keygen -R HOST`, and log in once with ssh to accept the "
        "new one. If not, another machine may have its address.",
    ),
    Fault(
        "unknown_host_key",
        r"Host key verification failed|Host Key checking is enabled|authenticity of host",
        "This machine does not know its host key yet.",
        "Log in once with ssh, and accept the key if its fingerprint is what "
        "`ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` prints on the node.",
    ),
    Fault(
        "wrong_ssh_password",
        r"Invalid/incorrect (username/)?password|Permission denied, please try again",
        "It refused the SSH password.",
        "Check the user and the password. " + _ONE_PASSWORD.format("ansible_password"),
    ),
    Fault(
        "ssh_password",
        r"Permission denied \([^)]*(password|keyboard-interactive)",
        "It accepted no SSH key or password for this user.",
        "Check the user. Install your key with `ssh-copy-id USER@HOST`, or add -k to be asked for the password.",
    ),
    Fault(
        "ssh_key",
        r"Permission denied \((publickey|gssapi|hostbased|\))|Too many authentication failures",
        "It accepted none of your SSH keys for this user.",
        "Check the user and the key. A key with a passphrase has to be in the agent: `ssh-add KEY`.",
    ),
    Fault(
        "no_sudo",
        r"not in the sudoers file|is not allowed to (run sudo|execute)|sudo: (command )?not found",
        "This user may not use sudo.",
        "Log in as the user that was made at the Spark's first boot, or add this one to the group sudo.",
    ),
    Fault(
        "wrong_sudo_password",
        r"Incorrect sudo password|Duplicate become password prompt|Sorry, try again",
        "It refused the sudo password.",
        "Check the password. " + _ONE_PASSWORD.format("ansible_become_password"),
    ),
    Fault(
        "sudo_password",
        r"Missing sudo password|sudo: a password is required",
        "sudo wants a password.",
        "Add -K to be asked for it.",
    ),
    Fault(
        "unknown_name",
        r"Could not resolve hostname",
        "Its name does not resolve.",
        "Check the spelling, add .local to the name, or use its LAN address.",
    ),
    Fault(
        "no_answer",
        r"Failed to connect to the host via ssh|Data could not be sent to remote host",
        "It does not answer over SSH.",
        "Check that it is on, and that ssh reaches it at this address and port.",
    ),
)


def recognise(message: str) -> Fault | None:
    """A log that the message quotes does not count: it is a node's, so Ansible did get in."""
    own = _QUOTED_LOG.split(message, maxsplit=1)[0]
    return next((fault for fault in _FAULTS if re.search(fault.pattern, own)), None)
