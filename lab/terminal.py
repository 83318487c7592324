"""Run a command at a terminal, and answer its question as an owner would."""

from __future__ import annotations

import sys
from pathlib import Path

import pexpect  # type: ignore[import-untyped]

from .cluster import Lab
from .owner import ROOT, Result, environment

_SECONDS = 600


def answering(lab: Lab, answer: str, program: str, *arguments: str) -> Result:
    """Run one of the environment's programs on the lab's inventory. It has to ask for a confirmation."""
    env = environment() | {"TERM": "dumb", "NO_COLOR": "1"}
    command = [str(Path(sys.executable).with_name(program)), *arguments, "-i", str(lab.inventory)]
    with pexpect.spawn(command[0], command[1:], _SECONDS, cwd=ROOT, env=env, encoding="utf-8") as child:
        if child.expect(["to go ahead:", pexpect.EOF]):
            raise AssertionError(f"{command!r} asked nothing:\n{child.before}")
        output = f"{child.before}{child.after}"
        if program == "ansible-playbook":  # it turns the terminal's line editing off, and then discards what was typed
            child.waitnoecho(1)
        child.sendline(answer)
        output += child.read()
        return Result(child.wait(), output)
