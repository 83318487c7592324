import getpass
import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import run_lock, systemd
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import peer_copy, share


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


def test_a_copy_contacts_nobody_and_keeps_its_patience_until_the_run_gives_the_secret(monkeypatch):
    clock, commands = SimpleNamespace(now=0.0), []

    def sleep(seconds):
        clock.now += 200

    def rsync(command, env, **_):
        commands.append((clock.now, env))
        return subprocess.CompletedProcess(command, 10, "", "Connection refused")

    monkeypatch.setattr(peer_copy, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    monkeypatch.setattr(peer_copy, "attempt", rsync)
    monkeypatch.setattr(run_lock, "holder", lambda: {"run": {}})
    monkeypatch.setattr(share, "secret", lambda: "s3cret" if clock.now >= 1000 else None)
    job = SimpleNamespace(name="model", step=lambda _: None)
    with pytest.raises(NodeError, match="Could not copy from spark1"):
        peer_copy.cached_files_of(job, {}, {"node": "spark1", "addresses": ["192.0.2.1"]})
    assert commands == [(moment, {"RSYNC_PASSWORD": "s3cret"}) for moment in (1000, 1200)]
