"""Three nodes lose their head, stop, and are uninstalled with and without their weights."""

import json

import pytest

from lab.owner import UNITS
from lab.starts import Bare, Made, installing
from tests.integration.change.ring import RING

MODELS = "/var/lib/gb10/models"
THEIR_UNIT = "/etc/systemd/system/ray-head.service"
TRACES = f"""
set -e
find /etc /opt /run /var/lib /var/cache /var/log -ignore_readdir_race -path '{MODELS}/*' -prune -o -name '*gb10*' -print
find /etc/systemd/system -name 'ray-*' -o -name 'vllm-*'
sed -n /^gb10:/p /etc/passwd /etc/group; ip -4 -o address show to 192.168.0.0/16
pgrep -af '^[^ ]* ?/opt/gb10/' || [ $? = 1 ]
"""

pytestmark = pytest.mark.starts_from(RING)


def traces(owner, node):
    return owner.sh(node, TRACES).splitlines()


def weights(owner, node):
    return owner.sh(node, f"find {MODELS}/ -name '*.safetensors' -printf '%p %i %T@\\n'")


@pytest.mark.rare
@pytest.mark.leaves_as_found
def test_an_unconfirmed_removal_is_refused(owner):
    before = owner.invocations()
    assert "-e spark_confirm=spark1" in owner.play("remove_node.yml", "-e", "spark_remove=spark1", fails=True).text
    confirmed = ("-e", "spark_remove=spark1 spark_confirm=spark1")
    assert "leaves out spark2, spark3" in owner.play("remove_node.yml", *confirmed, "-l", "spark1", fails=True).text
    assert owner.invocations() == before


@pytest.mark.rare
@pytest.mark.leaves_as_found
def test_a_cluster_that_cannot_work_without_the_node_keeps_it(owner):
    before = owner.invocations()
    with owner.trying(spark_vllm_args={"pipeline-parallel-size": 3, "tensor-parallel-size": 1}):
        result = owner.play("remove_node.yml", "-e", "spark_remove=spark1 spark_confirm=spark1", fails=True)
    assert "Nothing was changed" in result.text
    assert owner.invocations() == before


def a_head_that_returns_does_not_bring_revoked_keys_back(owner, lab):
    def keys(node):
        return [owner.sh(node, f"cat /etc/gb10/{name}") for name in ("api-key", "ray-token")]

    def status(key):
        curl = ["curl", "-s", "-o/dev/null", "-w%{http_code}", "-H@-", f"http://{lab.address('spark1')}:8000/v1/models"]
        return lab.exec("lan", *curl, stdin=f"Authorization: Bearer {key}").stdout

    revoked = keys("spark1")
    lab.poweroff("spark1", hard=True)
    owner.sh("spark2", "touch /etc/gb10/api-key.rotate")
    text = owner.play("remove_node.yml", "-e", "spark_remove=spark1 spark_confirm=spark1").text
    assert "The API key changes, because api-key.rotate on spark2" in text
    assert "The API key stays" not in text
    current = keys("spark2")
    assert not set(current) & set(revoked)
    lab.poweron("spark1")
    owner.sh("spark1", "touch -d '+1 year' /etc/gb10/*")
    text = owner.gb10("up").text
    assert "The API key on spark1 is not the cluster's current one" in text
    assert [keys(node) for node in lab.nodes] == [current] * 3
    assert (status(current[0]), status(revoked[0])) == ("200", "401")


def the_head_leaves_and_the_key_stays(owner, lab):
    key = owner.sh("spark1", "cat /etc/gb10/api-key")
    result = owner.play("remove_node.yml", "-e", "spark_remove=spark1 spark_confirm=spark1")
    assert "The head is now spark2" in result.text
    assert "The API key stays" in result.text
    assert "delete the line of spark1" in result.text
    assert "no longer in the inventory" not in result.text
    assert owner.sh("spark2", "cat /etc/gb10/api-key") == key
    assert "Paris" in owner.ask("spark2")
    assert traces(owner, "spark1") == ["/var/lib/gb10"]
    assert weights(owner, "spark1")
    lab.remove("spark1")


def stop_goes_past_a_silent_node_and_outlasts_a_reboot(owner, lab):
    lab.poweroff("spark3")
    report = json.loads(owner.gb10("stop", "--json", fails=True).output)
    assert report["nodes"] == {"spark2": "stopped", "spark3": "unreachable"}
    assert owner.processes("spark2", "-u gb10") == []
    lab.reboot("spark2")
    lab.poweron("spark3")
    assert {owner.unit_property("spark2", unit) for unit in UNITS} == {"inactive"}
    assert "enabled" not in [owner.unit_property("spark2", unit, "UnitFileState") for unit in UNITS]


def check_mode_removes_nothing(owner):
    before = traces(owner, "spark2")
    assert owner.play("uninstall.yml", "--check").changed
    assert traces(owner, "spark2") == before
    assert owner.sh("spark3", "systemctl is-enabled ray-worker") == "enabled"


def uninstall_leaves_the_weights_and_what_is_the_owners(owner):
    owner.sh("spark3", f"printf '[Service]\\nExecStart=/bin/sleep infinity\\n' > {THEIR_UNIT}")
    owner.sh("spark3", f"mv {MODELS} /srv/disk && ln -s /srv/disk {MODELS} && echo mine > /srv/disk/notes")
    owner.play("uninstall.yml", "-e", '{"spark_confirm": true}')
    assert traces(owner, "spark2") == ["/var/lib/gb10"]
    assert traces(owner, "spark3") == ["/var/lib/gb10", THEIR_UNIT]
    for node in ("spark2", "spark3"):
        assert owner.sh(node, "ls -A /var/lib/gb10") == "models"
        assert weights(owner, node)


def kept_weights_serve_again_while_a_dead_node_is_removed(owner, lab):
    lab.poweroff("spark3")
    lab.mirror.clear_log()
    result = owner.play("remove_node.yml", "-e", "spark_remove=spark3 spark_confirm=spark3")
    lab.poweron("spark3")
    assert "spark3 did not answer" in result.text
    assert "Paris" in owner.ask("spark2")
    assert not lab.mirror.requests("safetensors$")


def uninstall_without_weights_leaves_nothing_of_ours(owner):
    options = ("-e", "spark_confirm=yes spark_keep_models=false")
    owner.sh("spark3", "systemctl start ray-head")
    owner.play("uninstall.yml", *options)
    assert owner.sh("spark3", "systemctl is-active ray-head") == "active"
    assert traces(owner, "spark2") == []
    assert owner.sh("spark3", f"ls -A {MODELS}/") == "notes"
    assert owner.play("uninstall.yml", *options).changed == 0


def test_the_nodes_leave_one_by_one(lab, owner):
    the_head_leaves_and_the_key_stays(owner, lab)
    stop_goes_past_a_silent_node_and_outlasts_a_reboot(owner, lab)
    check_mode_removes_nothing(owner)
    uninstall_leaves_the_weights_and_what_is_the_owners(owner)


@pytest.mark.rare
@pytest.mark.starts_from(Made(Bare(3, "switch"), installing()))
def test_dead_nodes_are_removed_and_kept_weights_serve_again(lab, owner):
    a_head_that_returns_does_not_bring_revoked_keys_back(owner, lab)
    the_head_leaves_and_the_key_stays(owner, lab)
    uninstall_leaves_the_weights_and_what_is_the_owners(owner)
    kept_weights_serve_again_while_a_dead_node_is_removed(owner, lab)
    uninstall_without_weights_leaves_nothing_of_ours(owner)
