"""Three nodes of which one is switched off, lent, or the only one that a run is about."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.clients import team, traffic
from lab.clients.floating import holders
from lab.clients.team import call, status_of
from lab.owner import eventually
from lab.situations.updates import Archive
from tests.integration.change.ring import TRIO

pytestmark = pytest.mark.starts_from(TRIO)


def report(result):
    return json.loads(result.output[result.output.index("{\n") :])


def version(owner, model):
    return json.loads(call(owner, f"/version?model={model}")[1])["version"]


def boots(owner):
    return {node: owner.sh(node, "cat /proc/sys/kernel/random/boot_id") for node in owner.lab.nodes}


def revoke(owner, name):
    header = f"Authorization: Bearer {team.key(owner, name)}"
    owner.set(spark_api_keys={each: key for each, key in owner.get("spark_api_keys").items() if each != name})
    return header


def first_answers(lab, node, header):
    """Ask a node's own gateway without a pause until it has answered twenty times, and return the statuses."""
    ask = f"curl --silent -m1 -o /dev/null -w '%{{http_code}}' -H '{header}' http://{lab.address(node)}:8000/v1/models"
    script = f"for each in $(seq 20); do until status=$({ask}); do :; done; echo $status; done"
    return lab.exec("lan", "timeout", "120", "sh", "-c", script).stdout.split()


def test_keys_and_the_other_models_change_while_a_node_is_off_and_one_run_completes_that(lab, owner):
    team.publish(owner)
    lab.poweroff("spark3", hard=True)
    cables = {near: far for near, far in lab.cables.items() if "spark3" in near + far}
    for port in cables:  # as on a Spark, its peers lose their links
        lab.unplug(port)
    revoked = revoke(owner, "laptop")
    assert status_of(owner, "chat", revoked) == 200
    owner.set(spark_vllm_version="0.32.0")
    result = owner.gb10("up", "--json", fails=True)
    found = report(result)
    assert (result.status, found["away"], found["errors"]) == (3, ["spark3"], [])
    assert found["waiting"] == {"embed": ["spark3"], "rerank": ["spark3"]}
    assert "spark3 is away. What waits for it: any change of embed, rerank" in result.text
    assert (status_of(owner, "chat", revoked), version(owner, "chat")) == (401, "0.32.0")

    assert owner.gb10("use", "coder", "embed", "--yes", fails=True).status == 3
    assert [status_of(owner, name) for name in ("coder", "chat")] == [200, 503]
    assert "rerank needs spark3" in owner.gb10("use", "coder", "rerank", "--yes", fails=True).text
    restarted = owner.gb10("restart", "coder", "--yes", fails=True)
    assert (restarted.status, "Restarted on spark1, spark2" in restarted.text) == (3, True), restarted.output
    again = owner.play("site.yml", "-vvv", fails=True)
    assert (again.status, again.changed) == (4, 0)
    tries = [line for line in again.output.splitlines() if f"<{lab.address('spark3')}> SSH: EXEC" in line]
    assert len([line for line in tries if " -G " not in line]) == 1

    for near, far in cables.items():
        lab.cable(near, far)
    with ThreadPoolExecutor(1) as pool:
        answers = pool.submit(first_answers, lab, "spark3", revoked)
        lab.poweron("spark3")
    assert answers.result() == ["401"] * 20
    assert "spark3 has missed a run" in owner.gb10("status", fails=None).text
    serving = owner.unit_property("spark1", "vllm-serve-coder", "InvocationID")
    owner.gb10("up")
    assert [version(owner, name) for name in ("coder", "embed")] == ["0.32.0", "0.32.0"]
    assert owner.unit_property("spark1", "vllm-serve-coder", "InvocationID") == serving
    assert owner.existing("spark3", "/etc/gb10/keys/laptop.key") == []
    found = report(owner.gb10("status", "--json"))
    assert (found["chosen"], found["missed"]) == (["coder", "embed"], [])
    assert owner.play().changed == 0


def test_a_lent_node_is_left_alone_also_while_it_is_off_and_comes_back_up_to_date(lab, owner):
    refused = owner.gb10("lend", "spark3", fails=True)
    assert (refused.status, "That takes down embed." in refused.text) == (2, True)
    assert status_of(owner, "embed") == 200
    with traffic.steady(owner, clients=1, model="chat") as requests:
        owner.gb10("lend", "spark3", "--yes")
        assert owner.processes("spark3", "-u gb10 -f vllm") == []
        assert status_of(owner, "embed") == 503
        revoked = revoke(owner, "laptop")
        assert "spark3 is lent. What waits for it: embed, rerank." in owner.play().text
    assert [request for request in requests if request["error"]] == []
    assert (owner.processes("spark3", "-u gb10 -f vllm"), status_of(owner, "chat", revoked)) == ([], 401)
    assert owner.existing("spark3", "/var/lib/gb10/models/*tiny-embed*", "/opt/gb10/releases/0.31*") != []

    lab.poweroff("spark3")
    assert owner.play().changed == 0
    found = report(owner.gb10("status", "--json"))
    assert (found["state"], found["lent"], found["models"]["embed"]["state"]) == ("serving", ["spark3"], "lent")
    metrics = call(owner, "/gb10/metrics")[1].splitlines()
    assert 'gb10_node_lent{node="spark3"} 1.0' in metrics
    watched = [line for line in metrics if line.startswith(("gb10_node_up", "gb10_fabric_up"))]
    assert {line.split()[-1] for line in watched} == {"1.0"}

    lab.poweron("spark3")
    assert (owner.processes("spark3", "-u gb10 -f vllm"), holders(owner) == ["spark3"]) == ([], False)
    owner.gb10("reclaim", "spark3")
    assert status_of(owner, "embed") == 200
    assert first_answers(lab, "spark3", revoked) == ["401"] * 20
    assert report(owner.gb10("status", "--json"))["lent"] == []


@pytest.mark.rare
def test_the_choice_and_the_keys_outlast_the_head(lab, owner):
    team.publish(owner)
    owner.gb10("use", "chat", "rerank", "--yes")
    main, revoked = f"Authorization: Bearer {team.key(owner)}", revoke(owner, "laptop")
    lab.poweroff("spark1", hard=True)
    eventually(lambda: status_of(owner, "rerank", main) == 200)
    owner.set(spark_vllm_version="0.32.0")
    result = owner.gb10("up", "--json", fails=True)
    assert (result.status, list(report(result)["waiting"])) == (3, ["chat", "coder"])
    assert [status_of(owner, name, main) for name in ("rerank", "embed")] == [200, 503]
    assert status_of(owner, "rerank", revoked) == 401
    lab.poweron("spark1")
    owner.play()
    assert [version(owner, name) for name in ("chat", "rerank")] == ["0.32.0", "0.32.0"]


@pytest.mark.rare
def test_check_and_reboot_take_a_limit_and_maintenance_leaves_a_lent_node_alone(lab, owner, tmp_path):
    findings = report(owner.gb10("check", "--limit", "spark3", "--json"))["findings"]
    assert {each["node"] for each in findings if each["check"] == "serving"} >= {"spark3"}
    assert {each["node"] for each in findings if "outside --limit" in each["message"]} == {"spark1", "spark2"}
    before, chat = boots(owner), owner.invocations()["spark1"]
    assert "Rebooted spark3." in owner.play("reboot.yml", "--limit", "spark3").text
    assert [node for node, boot in boots(owner).items() if boot != before[node]] == ["spark3"]
    assert (status_of(owner, "embed"), owner.invocations()["spark1"]) == (200, chat)

    assert "That takes down chat." in owner.gb10("lend", "spark2", "--yes").text
    assert owner.processes("spark1", "-u gb10 -f vllm") == []
    before = boots(owner)
    archive = Archive(owner)
    archive.set_up_nodes()
    archive.kernel("6.17.0-1014-nvidia")
    assert "Updated spark3, spark1." in owner.gb10("update", "--yes").text
    assert [node for node, boot in boots(owner).items() if boot != before[node]] == ["spark1", "spark3"]
    owner.gb10("check")
    owner.gb10("doctor", "-e", f"spark_doctor_bundle={tmp_path}/bundle.tar.gz")
    owner.gb10("lend", "spark1", "--yes")
    assert "spark3 is the last node that can serve" in owner.gb10("lend", "spark3", "--yes", fails=True).text
    assert status_of(owner, "embed") == 200
    owner.gb10("reclaim", "spark1")
    owner.gb10("update", "--yes", "-e", "spark_reclaim=spark2")
    owner.gb10("up")
    assert status_of(owner, "chat") == 200
