"""The check of `gb10 init`: log in to each node as later runs will, and become root."""

import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace

import click

from . import access, runner
from .errors import BadInput, Failure
from .first_inventory import Host
from .options import Target

_PASSWORD_OPTIONS = {"ssh_password": "ask_pass", "sudo_password": "ask_become_pass"}


@dataclass(frozen=True)
class Contact:
    """A node's identity, or the error that prevented the login."""

    boot_id: str = ""
    hostname: str = ""
    error: str = ""
    is_installed: bool = False  # the node already has a cluster's keys

    @property
    def fault(self) -> access.Fault | None:
        return access.recognise(self.error)


def _try_logins(target: Target, hosts: Mapping[str, Host]) -> dict[str, Contact]:
    found: dict[str, Contact] = {}

    def collect(event: runner.Event) -> None:
        data = event.get("event_data", {})
        if event["event"] == "runner_on_ok" and "stdout" in data["res"]:
            boot_id, hostname, *_ = runner.printable(data["res"]["stdout"]).split()
            found[data["host"]] = Contact(boot_id, hostname)
        elif event["event"] == "runner_on_ok" and "stat" in data["res"]:
            found[data["host"]] = replace(found[data["host"]], is_installed=data["res"]["stat"]["exists"])
        elif event["event"] in ("runner_on_failed", "runner_on_unreachable"):
            parts = (data["res"].get(key) for key in ("msg", "module_stderr", "module_stdout", "stderr"))
            error = " ".join(runner.printable(" ".join(filter(None, parts))).split())
            found[data["host"]] = Contact(error=error or "The check failed without a message.")

    try:
        runner.play("_init", target, collect)
    except Failure:
        if found.keys() != hosts.keys():
            raise
    return {name: found[name] for name in hosts}


def _login_error(host: Host, contact: Contact, ssh: list[str]) -> str:
    if not (fault := contact.fault):
        return f"{host.given}: {contact.error}"
    if fault.name in ("no_answer", "unknown_name"):
        return f"{host.given}: {contact.error}\n  {fault.advice}"
    lines = [f"{host.given}: {fault.cause}", fault.advice.replace("HOST", host.address)]
    if fault.name.endswith("host_key"):
        port = ["-p", str(host.port)] if host.port else []
        lines.append("  " + shlex.join(["ssh", *ssh, *port, "@".join(filter(None, [host.user, host.address])), "true"]))
    return "\n  ".join(lines)


def check(target: Target, hosts: Mapping[str, Host], ssh: list[str]) -> tuple[Target, dict[str, Contact]]:
    """Log in to each node. At a terminal, ask for the passwords needed; the returned target has their options set."""
    while True:
        found = _try_logins(target, hosts)
        faults = {name: contact.fault.name for name, contact in found.items() if contact.fault}
        wanted = {_PASSWORD_OPTIONS[fault] for fault in faults.values() if fault in _PASSWORD_OPTIONS}
        wanted = {option for option in wanted if not getattr(target, option)}
        if not wanted or not sys.stdin.isatty():
            break
        for name, fault in faults.items():
            if _PASSWORD_OPTIONS.get(fault) in wanted:
                click.echo(f"{hosts[name].given} wants a password for {fault.partition('_')[0]}.", err=True)
        target = replace(
            target,
            ask_pass=target.ask_pass or "ask_pass" in wanted,
            ask_become_pass=target.ask_become_pass or "ask_become_pass" in wanted,
        )
    if complaints := [_login_error(hosts[name], contact, ssh) for name, contact in found.items() if contact.error]:
        raise Failure("\n".join(["No inventory was written.", *complaints]))
    seen: dict[str, str] = {}
    for name, contact in found.items():
        if (first := seen.setdefault(contact.boot_id, name)) != name:
            raise BadInput(f"{hosts[first].given} and {hosts[name].given} are the same machine. Name each Spark once.")
    return target, found
