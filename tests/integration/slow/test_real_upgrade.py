import pytest

from lab.clients.team import call, key
from lab.engines.real import VERSIONS
from lab.starts import REAL_PAIR

OLD, NEW = VERSIONS
ASK_VERSION = "curl --silent --fail --header @- http://spark1:8000/version"


def assert_serves(owner, version):
    """The server names the version itself, and the ranks of both nodes run from that release."""
    header = f"Authorization: Bearer {owner.sh('spark1', 'cat /etc/gb10/api-key')}"
    assert version in owner.lab.exec("lan", *ASK_VERSION.split(), stdin=header).stdout
    assert [owner.versions(node) for node in owner.lab.nodes] == [{version}] * 2
    assert "Paris" in owner.ask(seconds=600)


def assert_a_named_key_only_uses_the_model(owner):
    named = f"Authorization: Bearer {key(owner, 'laptop')}"
    assert call(owner, "/v1/models", header=named)[0] == call(owner, "/tokenize", {"prompt": "Hi"}, named)[0] == 200
    for path in ("/is_scaling_elastic_ep", "/is_scaling_elastic_e%70"):  # vLLM takes both for one route
        assert (call(owner, path, {})[0], call(owner, path, {}, named)[0]) == (200, 403)


@pytest.mark.starts_from(REAL_PAIR)
def test_real_vllm_is_upgraded_and_rolled_back_without_the_network(lab, owner):
    assert_serves(owner, OLD)
    # Other tests share the processors, so the speeds say nothing. Both versions have the same CUDA libraries.
    owner.set(spark_vllm_version=NEW, spark_skip_checks=[*owner.get("spark_skip_checks"), "speed", "kernels"])
    owner.set(spark_api_keys={"laptop": {}})
    assert f"After: vLLM {NEW}" in owner.play("upgrade.yml").text
    assert_serves(owner, NEW)
    assert_a_named_key_only_uses_the_model(owner)
    lab.mirror.offline()
    owner.play("rollback.yml")
    assert_serves(owner, OLD)
