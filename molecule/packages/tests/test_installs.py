import json
import re
from pathlib import Path

import pytest

from scripts.commands import ROOT

SERVER_ENVIRONMENTS = "for pid in $(pgrep -u gb10 -f '[v]llm.* serve'); do tr '\\0' '\\n' </proc/$pid/environ; done"


@pytest.mark.parametrize("way", ["wheel", "git", "galaxy"])
def test_the_install_starts_a_server_that_answers(lab, owner, installs, way):
    install = installs(way)
    version = install.run("ansible-playbook", "--version")
    print(version)
    assert "config file = None" in version

    owner.set(spark_env=(owner.get("spark_env") or {}) | {"STARTED_BY": way})
    output = install.run("ansible-playbook", "gb10.cluster.site", "-i", lab.inventory, "-vv")
    (install.home / "site.log").write_text(output)

    assert set(re.findall(r"^STARTED_BY=(.*)", owner.sh("spark1", SERVER_ENVIRONMENTS), re.M)) == {way}
    assert "Paris" in owner.ask()
    tasks = re.findall(r"^task path: (.+):\d+$", output, re.M)
    assert tasks
    assert [task for task in tasks if not Path(task).is_relative_to(install.collection)] == []
    assert f"{ROOT}/" not in output
    assert re.findall(r"\[DEPRECATION WARNING\].*(?:\n.+)*", output) == []


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip_brings_the_command(lab, owner, installs, way):
    endpoint = json.loads(installs(way).run("gb10", "endpoint", "-i", lab.inventory, "--json"))
    assert endpoint["api_key"] == owner.sh("spark1", "cat /etc/gb10/api-key")
    assert endpoint["model"] == owner.deployment("spark1")["model"]["served_as"]
