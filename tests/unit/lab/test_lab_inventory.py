import pytest
import yaml

from lab import LabError, inventory

EDITED = """\
# my cluster
spark:
  hosts:
    spark1: {ansible_host: a, spark_node: 1}  # the head
    spark2:
      ansible_host: b
      spark_node: 2
  # settings
  vars:
    spark_api_key: !vault secret
    spark_vllm_version: 0.30
"""


def test_adding_and_removing_a_host_keeps_every_other_byte():
    grown = inventory.with_host(EDITED, "spark3")
    assert "      spark_node: 2\n    spark3: {" in grown
    assert inventory.with_host(grown, "spark3") == grown
    assert inventory.without_host(grown, "spark3") == EDITED


def test_a_file_rewritten_as_json_keeps_its_values():
    text = '{"spark": {"hosts": {"spark1": {"spark_node": 1}}, "vars": {"x": "1"}}}'
    group = yaml.safe_load(inventory.with_host(text, "spark2"))["spark"]
    assert (list(group["hosts"]), group["vars"]) == (["spark1", "spark2"], {"x": "1"})


@pytest.mark.parametrize("text", ["", "spark: [", "other: {}"])
def test_a_broken_file_gets_a_message(text):
    with pytest.raises(LabError, match=r"hosts\.yml"):
        inventory.with_host(text, "spark2")
