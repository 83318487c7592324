"""The nodes and the controller lose their power during a change, and only the nodes come back."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from lab.owner import QUESTION, eventually
from lab.starts import STAGED_PAIR

WRONG = {"FAKE_VLLM_FAULT": "wrong", "FAKE_VLLM_START_SECONDS": "3"}
GOOD = {"FAKE_VLLM_START_SECONDS": "3"}

pytestmark = pytest.mark.starts_from(STAGED_PAIR)


@pytest.fixture(autouse=True)
def impatient(owner):
    owner.set(spark_watchdog_patience=10)


@contextmanager
def client(owner):
    """Ask from the LAN throughout a block, and collect the answers."""
    model = owner.deployment("spark1")["model"]["served_as"]
    body = {"model": model, "messages": [{"role": "user", "content": QUESTION}], "max_tokens": 16}
    url = f"http://{owner.lab.address('spark1')}:{owner.port()}/v1/chat/completions"
    header = f"Authorization: Bearer {owner.sh('spark1', 'cat /etc/gb10/api-key')}"
    answers, done = [], threading.Event()

    def ask():
        while not done.wait(0.3):
            reply = owner.lab.exec(
                "lan", "curl", "-sfm3", "-H@-", "--json", json.dumps(body), url, stdin=header, check=False
            )
            if not reply.returncode:
                answers.append(json.loads(reply.stdout)["choices"][0]["message"]["content"])

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            yield answers
        finally:
            done.set()
    asking.result()


def cut_power(lab, run):
    run.kill()
    lab.poweroff(*lab.nodes, hard=True)
    lab.poweron(*lab.nodes)


def ended(owner):
    """Wait until the head's watchdog has ended the change, and return what it says."""

    def note():
        return json.loads(owner.sh("spark1", "cat /var/lib/gb10/change.json"))

    eventually(lambda: note()["state"] != "open", 180)
    return note()["detail"]


def status(owner):
    return json.loads(owner.gb10("status", "--json", fails=None).output)


def deployments(owner):
    return [owner.deployment(node) for node in owner.lab.nodes]


def test_a_wrong_release_answers_no_client_and_the_nodes_return(lab, owner, background, tmp_path):
    accepted = deployments(owner)
    with client(owner) as answers, owner.trying(spark_env=WRONG):
        run = background()
        run.reach("start")
        owner.sh("spark1", "systemctl disable gb10-watchdog")  # so that there is time to look
        eventually(lambda: owner.versions("spark1") and owner.versions("spark2"))
        cut_power(lab, run)
        eventually(lambda: status(owner)["state"] == "unproved", 120)
        owner.sh("spark1", "systemctl restart gb10-gateway")
        assert owner.ask() == ""
        assert "its deployment has not been proved" in owner.gb10("doctor", "--bundle", str(tmp_path), fails=True).text
        owner.sh("spark1", "systemctl enable --now gb10-watchdog")
        said = ended(owner)
        before = len(answers)
        eventually(lambda: len(answers) > before)
    assert [answer for answer in answers if "Paris" not in answer] == []
    assert said.startswith("The watchdog has returned to")
    assert "The model answers wrongly" in said
    assert deployments(owner) == accepted
    found = status(owner)
    assert found["state"] == "serving"
    assert f"The last run was cut off. {said}" in found["notes"]


@pytest.mark.rare
def test_a_good_release_is_proved_admitted_and_can_be_rolled_back(lab, owner, background):
    accepted = deployments(owner)
    with owner.trying(spark_vllm_version="0.32.0", spark_env=GOOD):
        run = background()
        run.reach("start")
        cut_power(lab, run)
        assert ended(owner).startswith("The watchdog has proved vLLM 0.32.0")
        assert "Paris" in owner.ask()
        assert owner.versions() == {"0.32.0"}
    owner.play("rollback.yml")
    assert deployments(owner) == accepted
    assert "Paris" in owner.ask()
    assert owner.existing("spark1", "/var/lib/gb10/change.json", "/var/lib/gb10/holds/*") == []
