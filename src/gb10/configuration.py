"""Default Ansible settings, since an installed `gb10` has no ansible.cfg. The owner's own settings always win."""

import configparser
import os
import sysconfig
from pathlib import Path

# For each setting: its environment variable, our value, and its keys in ansible.cfg, highest precedence first.
_DEFAULTS = (
    ("ANSIBLE_FORKS", "20", ("defaults.forks",)),
    ("ANSIBLE_PIPELINING", "true", ("ssh_connection.pipelining", "connection.pipelining", "defaults.pipelining")),
    ("ANSIBLE_PYTHON_INTERPRETER", "auto_silent", ("defaults.interpreter_python",)),
    ("ANSIBLE_CALLBACK_RESULT_FORMAT", "yaml", ("defaults.callback_result_format",)),
    ("ANSIBLE_DISPLAY_SKIPPED_HOSTS", "false", ("defaults.display_skipped_hosts",)),
    (
        "ANSIBLE_SSH_ARGS",
        "-C -o ControlMaster=auto -o ControlPersist=60s -o ServerAliveInterval=10",
        ("ssh_connection.ssh_args",),
    ),
)


def defaults(config_file: str | None) -> dict[str, str]:
    """Return our values for the settings that neither the environment nor the owner's ansible.cfg has."""
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";",))
    parser.read([config_file] if config_file else [], encoding="utf-8")
    given = {f"{section}.{key}": value for section in parser.sections() for key, value in parser[section].items()}
    chosen = {name: value for name, value, places in _DEFAULTS if given.keys().isdisjoint(places)}
    # ansible-runner turns host key checking off, whatever ansible.cfg says, unless this variable is set.
    checking = given.get("ssh_connection.host_key_checking", given.get("defaults.host_key_checking", "true"))
    chosen["ANSIBLE_HOST_KEY_CHECKING"] = checking
    return {name: value for name, value in chosen.items() if name not in os.environ}


def environment(mark: str) -> dict[str, str]:
    """Return the environment variables for a run whose progress records start with `mark`."""
    from ansible import constants
    from ansible_collections.gb10.cluster.plugins.plugin_utils import _controller
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import news

    collections = Path(_controller.__file__).parents[6]
    return defaults(constants.CONFIG_FILE) | {
        # Use the ansible-playbook and collection installed with this command: they have netaddr and our version.
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ.get("PATH", os.defpath),
        "ANSIBLE_COLLECTIONS_PATH": os.pathsep.join([str(collections), *constants.COLLECTIONS_PATHS]),
        "ANSIBLE_CALLBACKS_ENABLED": ",".join([*constants.CALLBACKS_ENABLED, "gb10.cluster._phases"]),
        news.MARK_VARIABLE: mark,
    }
