"""The doctor's verdict on made-up case files of a pair."""

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import failed_proof
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import explain
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import diagnosis

from tests.unit.status.states import state

CLUSTER = loading.load({f"spark{n}": {"spark_node": n, "spark_model": "a/b"} for n in (1, 2)})
READY = "INFO:     Application startup complete."
KERNELS = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
SYMBOL = "ImportError: libcudart.so.12: cannot open shared object file: No such file or directory"
DEAD = "vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue."


class Pair:
    def __init__(self):
        changes = {"accepted": 110, "switched": 90}
        self.cases = {
            name: {"status": state(name), "journals": [], "files": {}, "previous_boot": None, "changes": dict(changes)}
            for name in CLUSTER.names
        }
        self.say(100, READY)

    def say(self, time, text, node="spark1", event="", run=""):
        unit = "vllm-serve" if node == "spark1" else "ray-worker"
        self.cases[node]["journals"].append({"unit": unit, "lines": [[time, event, run, text]]})

    def down(self, how="down"):
        self.cases["spark1"]["status"]["token"] = {"state": how, "detail": "no token", "roce": {}}

    def report(self, findings=(), **silent):
        cases = {name: case for name, case in self.cases.items() if name not in silent}
        report = diagnosis.make(CLUSTER.models[0], cases, silent, {"findings": list(findings)})
        return report | {"text": diagnosis.text(report)}


@pytest.fixture
def pair():
    return Pair()


def test_an_old_error_is_only_the_last_incident(pair):
    pair.say(50, KERNELS, "spark2")
    report = pair.report()
    assert (report["ok"], report["first_error"]) == (True, None)
    assert (report["last_incident"]["node"], report["last_incident"]["first_error"]) == ("spark2", KERNELS)


def test_the_earliest_error_since_the_last_good_start_is_blamed(pair):
    pair.say(50, SYMBOL)
    pair.say(200, KERNELS, "spark2")
    pair.say(201, DEAD)
    pair.down()
    report = pair.report()
    assert (report["ok"], report["node"], report["first_error"]) == (False, "spark2", KERNELS)
    assert (report["cause"], report["fix"]) == explain.advice("no-kernel-image")


@pytest.mark.parametrize(
    ("lag", "quoted", "blamed"),
    [(-0.02, KERNELS, "spark2"), (0.02, KERNELS, "spark2"), (40, KERNELS, "spark1"), (0.02, "KeyError: 1", "spark1")],
)
def test_a_fault_that_the_head_quotes_is_the_workers_though_its_clock_is_ahead(pair, lag, quoted, blamed):
    traceback = ["Traceback (most recent call last):", '  File "rank.py", line 28, in run', "    model.load(folder)"]
    for text in ("RuntimeError: Rank 1 failed to start:", *traceback, quoted):
        pair.say(200, text)
    for text in (*traceback, KERNELS):
        pair.say(200 + lag, text, "spark2")
    pair.down()
    report = pair.report()
    assert (report["node"], report["known"]) == (blamed, blamed == "spark2")


def test_an_unknown_error_is_shown_as_unknown(pair):
    pair.say(200, "ZeroDivisionError: division by zero", "spark2")
    pair.say(201, DEAD)
    pair.down()
    report = pair.report()
    assert (report["known"], report["node"]) == (False, "spark2")
    assert report["first_error"] == "ZeroDivisionError: division by zero"


def test_a_warning_is_no_incident(pair):
    pair.say(50, "NCCL INFO Using network Socket")
    assert pair.report()["last_incident"] is None


def test_a_killed_rank_is_blamed_though_its_peer_noticed_first(pair):
    pair.say(200, DEAD)
    pair.say(201, "ray-worker.service: Main process exited, code=killed, status=9/KILL", "spark2", "exited", "a")
    pair.down()
    assert pair.report()["node"] == "spark2"


def test_a_frozen_rank_is_blamed_and_not_the_lead_that_misses_it(pair):
    pair.say(200, DEAD)
    pair.down("stuck")
    assert "gb10 doctor" not in pair.report()["fix"]
    pair.cases["spark2"]["status"]["frozen"] = ["ray (process 7)"]
    assert pair.report()["node"] == "spark2"


def test_an_error_that_tokens_followed_is_not_blamed(pair):
    pair.say(150, SYMBOL)
    pair.say(900, "Engine 000: Avg prompt throughput: 3.0 tokens/s, Avg generation throughput: 21.0 tokens/s")
    pair.down("stuck")
    assert pair.report()["cause"] == explain.advice("no-tokens")[0]


def test_the_noise_of_a_stop_is_not_blamed(pair):
    pair.say(200, "Stopping", "spark2", "stopping", "old")
    pair.say(201, SYMBOL)
    pair.say(210, "Started", event="started", run="new")
    pair.say(230, "Main process exited, code=killed, status=9/KILL", "spark2", "exited", "old")
    pair.down()
    report = pair.report()
    assert (report["state"], report["first_error"]) == ("loading", None)


def test_a_journal_that_just_stops_comes_before_the_peers_errors(pair):
    pair.cases["spark2"]["previous_boot"] = {"ended": 95, "clean": False, "next": 400}
    pair.say(300, KERNELS)
    pair.down()
    assert (pair.report()["node"], pair.report()["source"]) == ("spark2", "previous boot")
    pair.cases["spark2"]["previous_boot"]["clean"] = True
    assert pair.report()["node"] == "spark1"


def test_an_undone_change_is_mentioned_and_not_blamed(pair):
    pair.say(200, "Starting vllm-serve from the release 0.35.0-abc")
    pair.say(205, KERNELS)
    pair.cases["spark1"]["changes"]["switched"] = 210
    pair.say(211, "Starting vllm-serve from the release 0.34.0-abc")
    pair.say(220, READY)
    report = pair.report()
    assert report["ok"]
    assert (report["undone_change"]["release"], report["undone_change"]["first_error"]) == ("0.35.0-abc", KERNELS)
    assert report["text"].count(KERNELS) == 1


@pytest.mark.parametrize(("noted", "cause"), [(207, "The model is too slow."), (150, None)])
def test_a_change_that_failed_its_proof_is_told_with_the_reason(pair, monkeypatch, tmp_path, noted, cause):
    with monkeypatch.context() as patch:
        patch.setattr(failed_proof.paths, "LOGS", tmp_path)
        patch.setattr("time.time", lambda: noted)
        failed_proof.note(FIRST, "The model is too slow.")
    pair.cases["spark1"]["files"] = {path.name: path.read_text() for path in tmp_path.glob("*.log")}
    pair.say(200, "Starting vllm-serve from the release 0.35.0-abc")
    pair.say(205, READY)
    pair.cases["spark1"]["changes"]["switched"] = 210
    pair.say(220, READY)
    assert pair.report()["undone_change"]["cause"] == cause


def test_a_dead_node_points_to_its_removal(pair):
    assert "remove_node.yml -e spark_remove=spark2" in pair.report(spark2="timed out")["fix"]


def test_a_silent_node_is_never_healthy(pair):
    report = pair.report(spark2="Connection timed out")
    assert (report["ok"], report["node"], report["unreachable"]) == (False, "spark2", ["spark2"])


def test_a_failed_check_explains_what_no_log_does(pair):
    pair.down("stuck")
    finding = {"check": "fabric", "status": "fail", "node": "spark2", "message": "No link.", "remedy": "Plug it in."}
    assert pair.report([finding])["fix"] == "Plug it in."


def test_a_failed_first_installation_is_explained_by_its_job(pair):
    for case in pair.cases.values():
        case["status"].update(deployment=None, gateway=None, network=None, units={}, token=None)
        case.update(journals=[], changes={"accepted": None, "switched": None})
    assert pair.report()["fix"] == "Run site.yml."
    job = {"state": "failed", "step": "", "error": "The disk is full.", "time": 5}
    pair.cases["spark2"]["status"]["jobs"]["model"] = job
    assert (pair.report()["node"], pair.report()["source"]) == ("spark2", "model.log")


def test_a_restart_without_an_error_has_the_watchdogs_reason(pair):
    last = {"time": 200, "reason": "no tokens for 40 s", "evidence": "/var/log/gb10/evidence/x"}
    pair.cases["spark1"]["status"]["watchdog"] = {"state": "serving", "detail": "", "last_restart": last}
    pair.down()
    assert "no tokens for 40 s" in pair.report()["cause"]
    pair.cases["spark1"]["status"]["token"] = state("spark1")["token"]
    pair.say(220, READY)
    assert "no tokens for 40 s" in pair.report()["last_incident"]["cause"]


def test_a_failed_check_is_told_once_for_all_its_nodes(pair):
    found = {"check": "host", "status": "fail", "message": "The clock is stuck.", "remedy": "Unplug it."}
    text = pair.report(found | {"node": node} for node in CLUSTER.names)["text"]
    assert "FAIL host: spark1, spark2: The clock is stuck." in text
    assert text.count("The clock is stuck.") == 2  # as the cause, and in the list


def test_a_node_that_gave_its_logs_and_could_not_be_checked_is_named(pair):
    found = [{"check": "reach", "status": "unknown", "message": "It timed out.", "remedy": "", "node": "spark2"}]
    assert "UNKNOWN reach: spark2: It timed out." in pair.report(found)["text"]
    assert "UNKNOWN reach" not in pair.report(found, spark2="no route")["text"]


@pytest.mark.parametrize(("interface", "moved"), [("enP7s7", True), ("enp1s0f0np0", False)])
def test_a_changed_lan_address_is_blamed_before_what_the_other_ranks_log(pair, interface, moved):
    pair.down()
    pair.say(200, KERNELS)
    status = pair.cases["spark2"]["status"]
    status["deployment"].update(address="192.0.2.2", interface=interface)
    lan = {"enP7s7": {"addresses": ["192.0.2.77/24"]}}
    status["network"] = {"ssh_address": None, "default_interfaces": ["enP7s7"], "interfaces": lan}
    report = pair.report()
    assert report["node"] == ("spark2" if moved else "spark1")
    for text in (report["cause"], report["status"]["replicas"][0]["detail"], *report["status"]["notes"]):
        assert ("from 192.0.2.2 to 192.0.2.77" in text) == moved
