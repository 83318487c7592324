"""Run a command as `nobody` under the engine unit's restrictions, on a machine that may have no systemd. Needs root.

The settings are read from the unit's template. The seccomp rules are those of systemd's seccomp-util.c.
"""

import configparser
import ctypes
import errno
import os
import pwd
import re
import socket
import sys
from pathlib import Path

UNIT = Path(__file__).parents[2] / "roles/node_base/templates/rank-hardening.j2"
GROUPS = Path(__file__).with_name("system_call_groups.ini")
USER = "nobody"

ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000
DIFFERS, EQUALS, ABOVE, MASKED = 1, 4, 6, 7
PR_CAPBSET_DROP = 24
NO_NEW_PRIVILEGES_ON_LOAD = 3  # SCMP_FLTATR_CTL_NNP
FAMILIES = {name: int(value) for name, value in vars(socket).items() if name.startswith("AF_")} | {"AF_IB": 27}
# CLONE_NEWTIME, NEWNS, NEWCGROUP, NEWUTS, NEWIPC, NEWUSER, NEWPID and NEWNET
NAMESPACES = (0x80, 0x20000, *(1 << bit for bit in range(25, 31)))


class Comparison(ctypes.Structure):
    _fields_ = (("argument", ctypes.c_uint), ("how", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


def read_unit():
    """Return the settings that restrict system calls and privileges."""
    names = r"SystemCall\w+|Restrict\w+|Lock\w+|MemoryDeny\w+|Capability\w+|NoNewPrivileges|ProtectKernelLogs"
    found = re.findall(rf"^({names})=(.*)$", UNIT.read_text(), re.MULTILINE)
    assert len(found) == len(dict(found)), f"{UNIT} repeats a setting, and {__file__} does not merge them."
    return dict(found)


def denied_calls(setting):
    assert setting.startswith("~"), f"{__file__} knows SystemCallFilter only as a list of denied calls."
    groups = configparser.ConfigParser()
    groups.read_string(GROUPS.read_text())
    for word in setting[1:].split():
        assert not word.startswith("@") or word in groups["groups"], f"Add {word} to {GROUPS}."
        yield from groups["groups"].get(word, word).split()


def rules(unit):
    """Yield each denied call with its error and its conditions. The settings that are used leave `unit`."""
    error = getattr(errno, unit.pop("SystemCallErrorNumber"))
    yield from ((call, error) for call in denied_calls(unit.pop("SystemCallFilter")))
    allowed = {FAMILIES[name] for name in unit.pop("RestrictAddressFamilies").split()}
    yield "socket", errno.EAFNOSUPPORT, Comparison(0, ABOVE, max(allowed))
    for family in set(range(max(allowed))) - allowed:
        yield "socket", errno.EAFNOSUPPORT, Comparison(0, EQUALS, family)
    if take(unit, "RestrictNamespaces", "yes"):
        yield from (("setns", errno.EPERM), ("clone3", errno.ENOSYS))
        for flag in NAMESPACES:
            yield from ((call, errno.EPERM, Comparison(0, MASKED, flag, flag)) for call in ("unshare", "clone"))
    if take(unit, "RestrictRealtime", "yes"):
        yield "sched_setscheduler", errno.EPERM, Comparison(1, ABOVE, os.SCHED_IDLE)
        for policy in set(range(os.SCHED_IDLE)) - {os.SCHED_OTHER, os.SCHED_BATCH}:
            yield "sched_setscheduler", errno.EPERM, Comparison(1, EQUALS, policy)
    if take(unit, "LockPersonality", "yes"):
        yield "personality", errno.EPERM, Comparison(0, DIFFERS, 0)
    if take(unit, "ProtectKernelLogs", "yes"):
        yield "syslog", errno.EPERM


def take(unit, name, value):
    """Remove a setting if it has this value, and say whether it had."""
    if found := unit.get(name) == value:
        del unit[name]
    return found


def load_filter(denied, no_new_privileges):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
    assert seccomp.seccomp_attr_set(context, NO_NEW_PRIVILEGES_ON_LOAD, no_new_privileges) == 0
    for call, error, *conditions in denied:
        number = seccomp.seccomp_syscall_resolve_name(call.encode())
        assert number != -1, f"libseccomp does not know the call {call}."
        array = (Comparison * len(conditions))(*conditions)
        assert seccomp.seccomp_rule_add_array(context, FAIL_WITH | error, number, len(array), array) == 0, call
    assert seccomp.seccomp_load(context) == 0, "The kernel did not take the filter."


def empty_the_bounding_set():
    for capability in range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1):
        assert ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0


def main(command):
    assert os.geteuid() == 0, f"Only root can become {USER}."
    unit = read_unit()
    denied = list(rules(unit))
    no_new_privileges, no_capabilities = take(unit, "NoNewPrivileges", "yes"), take(unit, "CapabilityBoundingSet", "")
    take(unit, "SystemCallArchitectures", "native")  # libseccomp's filters admit no other
    assert not unit, f"{__file__} cannot enforce {unit}."
    load_filter(denied, no_new_privileges)
    if no_capabilities:
        empty_the_bounding_set()
    user = pwd.getpwnam(USER)
    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
