import json
import tarfile

import pytest

from gb10 import acceptance


class Commands:
    """Answers as the commands do. After the kill, the second status shows the restart."""

    def __init__(self, failing=(), recovers=True):
        self.failing, self.recovers, self.called = failing, recovers, []

    def __call__(self, words):
        self.called.append(words[0])
        polls = self.called[self.called.index("kill") :].count("status") if "kill" in self.called else 0
        restart = {"time": 1} if polls > 1 and self.recovers else None
        return int(words[0] in self.failing), {"nodes": {"a": {"last_restart": restart}}, "at": {"api_key": "sesame"}}

    def run(self, folder):
        cluster = acceptance.Cluster(self, lambda: self.called.append("kill"), 60 if self.recovers else 0)
        return list(acceptance.steps(cluster, folder))


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(acceptance, "_POLL_SECONDS", 0)


def test_the_gpu_is_probed_while_stopped_and_recovery_waits_for_a_noted_restart(tmp_path):
    commands = Commands()
    assert all(step.ok for step in commands.run(tmp_path))
    assert " ".join(commands.called) == "up status bench check stop check up status kill status status doctor"


def test_a_cluster_that_serves_without_a_restart_has_not_shown_recovery(tmp_path):
    assert [step.name for step in Commands(recovers=False).run(tmp_path) if not step.ok] == ["recovery"]


def test_a_failed_install_still_gives_a_report_and_it_has_no_key(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    (scratch / "doctor.tar.gz").write_text("bundle")
    acceptance.write_report(tmp_path / "report.tar.gz", Commands(failing=["up"]).run(scratch), scratch)
    with tarfile.open(tmp_path / "report.tar.gz") as archive:
        files = {entry.name.partition("/")[2]: archive.extractfile(entry).read().decode() for entry in archive}
    assert [step["name"] for step in json.loads(files["steps.json"])["steps"]] == ["install", "gpu-checks", "doctor"]
    assert files["summary.txt"].startswith("FAILED install")
    assert files["doctor.tar.gz"] == "bundle"
    assert "sesame" not in files["steps.json"]
