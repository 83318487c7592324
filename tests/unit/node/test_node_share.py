import getpass
import subprocess

from ansible_collections.gb10.cluster.plugins.module_utils._node.base import systemd
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import share


def test_the_secret_outlasts_an_idle_share_and_not_the_run(tmp_path, monkeypatch):
    properties = []
    monkeypatch.setattr(share, "_FOLDER", tmp_path / "share")
    monkeypatch.setattr(share, "_TICKET", tmp_path / "ticket.json")
    monkeypatch.setattr(paths, "USER", getpass.getuser())
    monkeypatch.setattr(systemd, "spawn", lambda unit, command, given: properties.extend(given))
    monkeypatch.setattr(systemd, "is_alive", lambda unit: True)
    monkeypatch.setattr(systemd, "stop", lambda unit: None)
    share.open_({"peers": ["192.0.2.2"], "addresses": ["192.0.2.1"]}, "s3cret")
    subprocess.run(dict(entry.split("=", 1) for entry in properties)["ExecStopPost"].lstrip("+").split(), check=True)
    assert ((tmp_path / "share").exists(), share.secret()) == (False, "s3cret")
    share.close()
    assert share.secret() is None
