import json
import tarfile

import pytest

from gb10 import acceptance

PROBED = {"check": "gpu_probe", "status": "ok"}


class Commands:
    """Answers as the commands do. After the kill, the second status shows the restart."""

    def __init__(self, failing=(), recovers=True):
        self.failing, self.recovers, self.called = failing, recovers, []

    def __call__(self, words):
        self.called.append(words[0])
        polls = self.called[self.called.index("kill") :].count("status") if "kill" in self.called else 0
        restart = {"time": 1} if polls > 1 and self.recovers else None
        report = {"nodes": {"a": {"last_restart": restart}}, "at": {"api_key": "sesame"}, "findings": [PROBED]}
        return int(words[0] in self.failing), report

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


def verdicts(folder, answers):
    def gb10(words):
        return answers.get(" ".join(words), (0, {}))

    return {step.name: step.ok for step in acceptance.steps(acceptance.Cluster(gb10, lambda: None, 0), folder)}


@pytest.mark.parametrize(("other", "ok"), [("ok", True), ("warn", True), ("fail", False), ("unknown", False)])
def test_a_model_that_was_stopped_on_purpose_fails_no_check(tmp_path, other, ok):
    report = 1, {"findings": [PROBED, {"check": "serving", "status": "fail"}, {"check": "bandwidth", "status": other}]}
    found = verdicts(tmp_path, {"check --bandwidth": report, "check --files": report})
    assert (found["gpu-checks"], found["serving-checks"]) == (ok, False)


@pytest.mark.parametrize(
    ("nodes", "halves", "ok"),
    [("ab", "both", True), ("ab", "one", False), ("ab", "none", False), ("ab", None, False), ("a", None, True)],
)
def test_traffic_has_to_be_seen_on_both_halves(tmp_path, nodes, halves, ok):
    status = {"replicas": [{"nodes": list(nodes), "roce": halves and {"halves": halves}}]}
    assert verdicts(tmp_path, {"status": (0, status)})["traffic"] == ok


def test_a_waived_probe_has_not_shown_the_gpu(tmp_path):
    report = 0, {"findings": [PROBED | {"status": "skipped"}]}
    assert not verdicts(tmp_path, {"check --bandwidth": report})["gpu-checks"]
