import pytest

from lab.engines.real import VERSIONS
from lab.starts import REAL_PAIR, Inherited

OLD, NEW = VERSIONS
ASK_VERSION = "curl --silent --fail --header @- http://spark1:8000/version"


def assert_serves(owner, version):
    """The server names the version itself, and the ranks of both nodes run from that release."""
    header = f"Authorization: Bearer {owner.sh('spark1', 'cat /etc/gb10/api-key')}"
    assert version in owner.lab.exec("lan", *ASK_VERSION.split(), stdin=header).stdout
    assert [owner.versions(node) for node in owner.lab.nodes] == [{version}] * 2
    assert "Paris" in owner.ask(seconds=600)


@pytest.mark.starts_from(Inherited("real", REAL_PAIR))
def test_real_vllm_is_upgraded_and_rolled_back_without_the_network(lab, owner):
    assert_serves(owner, OLD)
    # Other tests share the processors, so the speeds say nothing. Both versions have the same CUDA libraries.
    owner.set(spark_vllm_version=NEW, spark_skip_checks=[*owner.get("spark_skip_checks"), "speed", "kernels"])
    assert f"After: vLLM {NEW}" in owner.play("upgrade.yml").text
    assert_serves(owner, NEW)
    lab.mirror.offline()
    owner.play("rollback.yml")
    assert_serves(owner, OLD)
