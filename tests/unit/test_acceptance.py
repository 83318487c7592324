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
    expected = "up logs status bench check stop check up logs status kill status status status doctor"
    assert " ".join(commands.called) == expected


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


def log_of_a_start(loading):
    messages = {
        0: "Starting vllm-serve from the release 0.34.0-abc",
        3: "INFO non-default args: {'enable_flashinfer_autotune': True}",
        9: "(EngineCore pid=7) INFO Initializing a V1 LLM engine (v0.34.0) with config: model='/a'",
        12: "(EngineCore pid=7) INFO Starting to load model /var/lib/gb10/models/a...",
        13: "Loading safetensors checkpoint shards:  50% Completed | 1/2",
        40: f"(EngineCore pid=7) INFO Loading weights took {loading} seconds",
        42: "Capturing CUDA graphs (decode, FULL):  10%|",
        49: "INFO init engine (profile, create kv cache, warmup model) took 9.00 s",
        50: "INFO Starting vLLM server on http://192.0.2.1:8001",
        51: "INFO:     Application startup complete.",
        59: "INFO: a request that mentions the KV cache",
    }
    line = {"node": "a", "unit": "vllm-serve"}
    return [line | {"time": f"2026-01-01T10:00:{at:02}+01:00", "message": text} for at, text in messages.items()]


def with_loaders(folder, available, other_loader=("-e", "other"), refuses=False):
    ups = []

    def gb10(words):
        ups.extend([words] * (words[0] == "up"))
        if words[0] == "logs":
            return 0, {"lines": log_of_a_start(9.5 if "other" in ups[-1] else 28.25)}
        return int(refuses and "other" in words), {"nodes": {"a": {"memory": {"available": available * 2**30}}}}

    steps = acceptance.steps(acceptance.Cluster(gb10, lambda: None, 0, other_loader), folder)
    return {step.name: step for step in steps}, ups


def test_each_phase_of_a_start_is_timed_and_the_loaders_are_compared(tmp_path):
    steps, ups = with_loaders(tmp_path, 20)
    phases = {"importing and configuring": 9, "starting the ranks": 3, "loading weights": 28}
    phases |= {"capturing graphs and warming up": 9, "opening the API": 2}
    assert steps["restart"].result["starts"]["a vllm-serve"]["phases"] == phases
    assert steps["loaders"].result["weights_seconds"] == {"default": 28.25, "instanttensor": 9.5}
    assert "instanttensor: 9.5 s to load" in acceptance.line(steps["loaders"])
    assert ups[2:] == [["up", "-e", "other"], ["up"]]


def test_a_loader_that_fails_is_reported_and_the_inventorys_returns(tmp_path):
    steps, ups = with_loaders(tmp_path, 20, refuses=True)
    assert (steps["loaders"].ok, ups[-1]) == (False, ["up"])
    assert steps["loaders"].result["weights_seconds"]["instanttensor"] is None


@pytest.mark.parametrize(
    ("available", "other", "why"), [(7, ["x"], "a can spare less"), (20, [], "names a load-format")]
)
def test_instanttensor_is_left_out_with_the_reason(tmp_path, available, other, why):
    steps, ups = with_loaders(tmp_path, available, other)
    assert (why in acceptance.line(steps["loaders"]), len(ups)) == (True, 2)
