import subprocess
import sys
from pathlib import Path

import pytest

from lab.owner import ROOT


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-i", "spark-pair"], "placeholder"),
        (["-i", "spark-pair", "--limit", "spark2"], "placeholder"),
        (["-i", "spark-piar"], "no hosts in the group 'spark'"),
    ],
)
def test_site_refuses_before_any_connection(arguments, words):
    # In an empty network namespace, not even a regression could reach a host.
    command = ["unshare", "--net", Path(sys.executable).with_name("ansible-playbook"), "site.yml", *arguments]
    done = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 2
    assert words in " ".join(done.stdout.split())
    assert "UNREACHABLE" not in done.stdout
