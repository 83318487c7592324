"""What an owner can learn before the first change."""

import json
import re

import pytest

from lab.starts import Bare

OURS = "find /etc -type f -path '*gb10*' -o -type f -name 'ray-*.service' -o -type f -name vllm-serve.service"


def shown(output):
    """Return each host and path whose diff is in the output. A module names both in its header, a loop below it."""
    named = re.findall(r"^\+\+\+ after: (\w+):(/.*)", output, re.MULTILINE)
    headers = re.findall(r"^\+\+\+ after: (/.*)", output, re.MULTILINE)
    looped = re.findall(r"^changed: \[(\w+)\] => \(item=(/.*)\)", output, re.MULTILINE)
    return {*named, *((host, path) for host, path in looped if path in headers)}


@pytest.mark.starts_from(Bare())
def test_bare_nodes_give_a_stock_list_and_a_diff_of_every_file_that_the_install_writes(lab, owner):
    report = json.loads(owner.gb10("check", "--json", fails=None).output)
    assert report["stock"]["spark1"]["cabling"] == ["to spark2 port 1", "no link"]
    assert re.search(
        r"spark2\n  OS .+\n  Driver .+\n  CUDA .+\n  Memory .+\n  Disk .+\n  Cabling ",
        owner.gb10("check", fails=None).output,
    )

    owner.set(spark_env={"OWN": "not-for-the-diff"}, spark_gpu_clock_limit=900)
    output = owner.play("site.yml", "--check", "--diff").output
    assert [owner.sh(node, OURS) for node in lab.nodes] == ["", ""]
    assert "not-for-the-diff" not in output
    owner.play()
    assert shown(output) == {(node, path) for node in lab.nodes for path in owner.sh(node, OURS).split()}
