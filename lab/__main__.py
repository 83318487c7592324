"""The lab's command line."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from pathlib import Path

from lab.cabling import SIZES
from lab.cluster import ENGINES, Lab
from lab.host import LabError, UsageError, say


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m lab",
        description="A cluster of stand-in DGX Sparks on this machine. GB10_LAB names the lab (default: lab).",
    )
    add = parser.add_subparsers(dest="action", required=True, metavar="COMMAND").add_parser
    up = add("up", help="boot bare nodes and print their inventory folder")
    up.add_argument("--nodes", type=int, help="default: 2, or 3 for a ring")
    up.add_argument("--topology", choices=list(SIZES), help="default: pair up to 2 nodes, ring for 3, then switch")
    up.add_argument("--engine", choices=ENGINES, default="real", help="default: real")
    add("down", help="remove all that `up` made")
    add("save", help="shut the lab down and move it to a new folder").add_argument("folder", type=Path)
    add("restore", help="boot a copy of a saved lab").add_argument("folder", type=Path)
    add("add", help="boot and cable one more node, and list it in hosts.yml")
    add("remove", help="take a node away").add_argument("node")
    run = add("exec", help="run a command as root on a node, or on the client `lan`")
    run.add_argument("node")
    run.add_argument("command", nargs=argparse.REMAINDER)
    cable = add("cable", help="cable two ports, or a port and the switch")
    cable.add_argument("near", help="a port, such as spark1:0")
    cable.add_argument("far", help="another port, or `switch`")
    add("unplug", help="take away the cable in a port").add_argument("port", help="such as spark1:0")
    add("reboot", help="reboot nodes and wait for SSH").add_argument("nodes", nargs="+")
    add("poweron", help="switch nodes on and wait for SSH").add_argument("nodes", nargs="+")
    poweroff = add("poweroff", help="shut nodes down")
    poweroff.add_argument("--hard", action="store_true", help="cut the power instead")
    poweroff.add_argument("nodes", nargs="+")
    return parser


def _become(lab: Lab, node: str, command: list[str]) -> None:
    """Replace this process with the command, which thereby gets our streams and gives our exit status."""
    if not command:
        raise UsageError("exec needs a command after the node's name")
    if len(command) == 1 and " " in command[0]:
        command = ["sh", "-c", command[0]]
    argv = lab.command(node, *command)
    # Python ignores this signal, and an ignored signal stays ignored across exec.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(argv[0], argv)


def _act(lab: Lab, options: argparse.Namespace) -> None:
    match options.action:
        case "up":
            print(lab.up(options.nodes, options.topology, options.engine))
        case "down":
            lab.down()
        case "save":
            lab.save(options.folder)
        case "restore":
            lab.restore(options.folder)
        case "add":
            print(lab.add())
        case "remove":
            lab.remove(options.node)
        case "exec":
            _become(lab, options.node, options.command)
        case "cable":
            lab.cable(options.near, options.far)
        case "unplug":
            lab.unplug(options.port)
        case "reboot":
            lab.reboot(*options.nodes)
        case "poweron":
            lab.poweron(*options.nodes)
        case "poweroff":
            lab.poweroff(*options.nodes, hard=options.hard)


def main() -> int:
    """Run one command; 1 is a failure and 2 is bad usage."""
    options = _parser().parse_args()
    try:
        _act(Lab(), options)
    except LabError as error:
        say(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
