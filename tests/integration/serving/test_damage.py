"""Damaged files on a serving pair. tests/unit/stored damages each file by itself."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import stored_files

from lab.background import TASKS

HISTORY, SPARES = "/var/lib/gb10/history.json", "/var/lib/gb10/spares"
EMPTY, TRUNCATED, WRONG_TYPE = ": > {0}", "truncate --size=$(($(stat -c %s {0}) / 2)) {0}", "echo [] > {0}"
RECEIPTS = ("/opt/gb10/releases/0*/*.*", "/opt/gb10/nccl/*/gb10-*", "/var/lib/gb10/*/*/gb10-*")
REHEARSED = "/var/lib/gb10/rehearsed.json"
RESOLVED = "/var/lib/gb10/packages/*/resolved.txt"
# The metrics service mends its copy of the usage by itself.
OURS = f"""
set -e
find /etc/gb10 /opt/gb10/bin -type f
find /var/lib/gb10 -maxdepth 2 -type f ! -path '{SPARES}/*' ! -path '*/home/*' ! -name 'usage.*'
grep -rls '^# Written by gb10.cluster' /etc/systemd /etc/netplan /etc/sysctl.d
"""
SERVICES = "systemctl show -p InvocationID ray-head ray-worker vllm-serve gb10-gateway gb10-watchdog"


def stored(owner, node):
    return sorted({*owner.sh(node, OURS).split(), *owner.existing(node, *RECEIPTS, RESOLVED)})


def checksums(owner, files):
    return {node: owner.sh(node, f"sha256sum {' '.join(paths)}") for node, paths in files.items()}


def damage(owner, files, kinds=(TRUNCATED,)):
    for node, paths in files.items():
        owner.sh(node, "; ".join(kind.format(path) for kind, path in zip(itertools.cycle(kinds), paths, strict=False)))


def unnamed(files, lines):
    """The files that no line calls damaged on their node. A finding that two nodes share has both names."""
    said = [line.partition(" is damaged")[0].replace(" ", "") for line in lines if " is damaged" in line]  # unfolded
    wanted = [(node, path) for node, paths in files.items() for path in paths]
    return [(node, path) for node, path in wanted if not any(node in each and each.endswith(path) for each in said)]


def warnings(result):
    return result.text.split("[WARNING]:")


def failures(result):
    findings = json.JSONDecoder().raw_decode(result.output[result.output.index("{") :])[0]["findings"]
    failed = [each for each in findings if (each["check"], each["status"]) == ("damage", "fail")]
    return [f"{each['node']}: {each['message']}" for each in failed]


def without_spares(owner):
    """As the first release leaves a cluster."""
    for node in owner.lab.nodes:
        owner.sh(node, f"rm -r {SPARES}")


@pytest.fixture
def undisturbed(lab, owner):
    """A block in which a client gets nothing but answers, and the services stay the processes that they are."""
    key = owner.sh("spark1", "cat /etc/gb10/api-key")
    body = json.dumps({"model": owner.get("spark_model"), "prompt": "Hello", "max_tokens": 1})
    curl = ["curl", "-so/dev/null", "-m60", "-w%{http_code}", "--json", body, "http://spark1:8000/v1/completions"]

    def ask(done):
        statuses = set()
        while not done.wait(0.5):
            statuses.add(lab.exec("lan", *curl, "--oauth2-bearer", key, check=False).stdout)
        return statuses

    @contextmanager
    def block():
        done, before = Event(), [owner.sh(node, SERVICES) for node in lab.nodes]
        with ThreadPoolExecutor(1) as pool:
            client = pool.submit(ask, done)
            try:
                yield
            finally:
                done.set()
        assert client.result() == {"200"}
        assert [owner.sh(node, SERVICES) for node in lab.nodes] == before

    return block


@pytest.mark.leaves_as_found
def test_the_table_has_every_file_that_we_store(lab, owner):
    files = {path for node in lab.nodes for path in stored(owner, node)}
    assert len(files) > 20
    assert [path for path in files if not stored_files.row_of(Path(path))] == []


@pytest.mark.leaves_as_found
def test_all_files_at_once_are_named_and_restored(lab, owner, undisturbed):
    owner.play()  # the nodes record the first run from this copy of the inventory
    # The watchdog rewrites its own state within seconds, and Ray reads its token without us.
    skipped = ("/var/lib/gb10/watchdog.json", "/etc/gb10/ray-token")
    files = {node: [path for path in stored(owner, node) if path not in skipped] for node in lab.nodes}
    kept = {node: [path for path in paths if path != REHEARSED] for node, paths in files.items()}
    before, endpoint = checksums(owner, kept), json.loads(owner.gb10("endpoint", "--json").output)
    with undisturbed():
        damage(owner, files, (TRUNCATED, EMPTY, WRONG_TYPE))
        assert json.loads(owner.gb10("endpoint", "--json").output) == endpoint
        status = json.loads(owner.gb10("status", "--json").output)
        assert (status["state"], unnamed(files, status["notes"])) == ("serving", [])
        assert unnamed(files, failures(owner.gb10("check", "--json", fails=True))) == []
        lab.mirror.clear_log()
        run = owner.play()
    assert unnamed(files, warnings(run)) == []
    assert "no way back" not in run.text
    assert checksums(owner, kept) == before
    assert owner.existing("spark1", REHEARSED) == []  # the next change is rehearsed anew
    assert lab.mirror.requests(".") == []


@pytest.mark.rare
@pytest.mark.leaves_as_found
def test_without_spare_copies_the_peers_and_the_plan_mend(lab, owner, undisturbed):
    model = owner.deployment("spark1")["model"]["path"]
    head = ("deployment.json", "api-key", "watchdog.json", "gateway/replicas.json", "gateway/settings.json")
    files = {
        "spark1": [*(f"/etc/gb10/{name}" for name in head), f"{model}/gb10-model.json"],
        "spark2": ["/etc/gb10/watchdog.json", "/etc/gb10/secret-env.json", "/etc/gb10/engine-key"],
    }
    before = checksums(owner, files)
    without_spares(owner)
    with undisturbed():
        damage(owner, files)
        assert "settings.json is damaged" in owner.gb10("endpoint", fails=True).text
        run = owner.play()
    # Half of a key looks like a key, until it is compared with the peers'.
    assert unnamed(files, warnings(run)) == [("spark1", "/etc/gb10/api-key"), ("spark2", "/etc/gb10/engine-key")]
    assert "The API key on spark1 is not the cluster's current one" in run.text
    assert "The engine key on spark2 is not the cluster's current one" in run.text
    assert checksums(owner, files) == before


@pytest.mark.rare
@pytest.mark.leaves_as_found
def test_a_flipped_byte_is_restored_and_a_future_date_is_verified_once(lab, owner, undisturbed):
    model = owner.deployment("spark2")["model"]["path"]
    weights = owner.sh("spark2", f"ls {model}/*.safetensors").split()[0]
    before = checksums(owner, {"spark2": [weights]})
    flip = f"printf X | dd of={weights} bs=1 seek=100000 conv=notrunc"
    with undisturbed():
        owner.sh("spark2", f"touch -r {weights} /run/date; {flip}; touch -r /run/date {weights}")
        assert checksums(owner, {"spark2": [weights]}) != before
        found = failures(owner.gb10("check", "--files", "--json", fails=True))
        assert found == [f"spark2: {weights} is damaged: it does not match its checksum."]
        owner.sh("spark1", f"touch -d '+1 year' {model}/config.json")
        assert unnamed({"spark2": [weights]}, warnings(owner.play())) == []
        assert checksums(owner, {"spark2": [weights]}) == before
        again = owner.play()
    assert (again.changed, "damaged" in again.text) == (0, False)


def a_crash_is_undone_although_a_workers_history_is_lost(owner):
    without_spares(owner)
    damage(owner, {"spark2": [HISTORY]})
    with owner.trying(spark_env={"FAKE_VLLM_FAULT": "crash"}):
        text = owner.play(fails=True).text
    assert "restores its newest record from the peers" in text
    assert "no kernel image is available" in text
    assert "Every node is back on vLLM 0.31.0" in text
    assert "Paris" in owner.ask()


def a_run_says_beforehand_that_there_is_no_way_back(lab, owner):
    without_spares(owner)
    damage(owner, {node: [HISTORY] for node in lab.nodes})
    text = owner.play().text
    assert text.index("no way back: the history of spark1, spark2 is lost") < text.index(TASKS["lock"])


def a_rollback_restores_a_workers_history_first(owner):
    with owner.trying(spark_env={"FAKE_VLLM_START_SECONDS": "0"}):
        assert "no way back" not in owner.play().text
    damage(owner, {"spark2": [HISTORY]})
    assert unnamed({"spark2": [HISTORY]}, warnings(owner.play("rollback.yml"))) == []
    assert "FAKE_VLLM_START_SECONDS" not in owner.sh("spark2", "cat /etc/gb10/*.json")
    assert "Paris" in owner.ask()


@pytest.mark.rare
def test_the_history_is_lost_on_one_node_and_then_on_all(lab, owner):
    a_crash_is_undone_although_a_workers_history_is_lost(owner)
    a_run_says_beforehand_that_there_is_no_way_back(lab, owner)
    a_rollback_restores_a_workers_history_first(owner)
