"""An update to another Python, on the real engine."""

import pytest

from lab.engines import real
from lab.engines.downloads import download
from lab.engines.store import cached
from lab.host import CACHE
from lab.situations.updates import OTHER_PYTHON
from lab.starts import REAL_PAIR

OLDER = {"networkx": "networkx==3.6.1", "numpy": "numpy==2.3.5"}  # what a resolution for that Python gives


def offer_wheels(lab):
    lines = (real.HERE / f"pins-{real.VERSIONS[0]}.txt").read_text().splitlines()
    pins = [OLDER.get(line.partition("==")[0], line) for line in lines if not line.startswith("#")]
    pins = [pin.replace("==", "===") if pin.startswith("torch") else pin for pin in pins]  # not a +cpu build
    wheels = cached(CACHE, "other-wheels", [OTHER_PYTHON, *pins], lambda to: download(to, *pins, python=OTHER_PYTHON))
    for wheel in wheels.iterdir():
        (lab.mirror.wheels / wheel.name).symlink_to(wheel)


@pytest.mark.starts_from(REAL_PAIR)
def test_real_vllm_serves_from_the_new_python(lab, owner, archive):
    offer_wheels(lab)
    archive.python("580.126.11")
    owner.gb10("update", "--yes")
    assert "Paris" in owner.ask(seconds=120)
    for node in lab.nodes:
        ranks = owner.processes(node, "-u gb10 -f ray::")
        assert {owner.sh(node, f"readlink /proc/{pid}/exe") for pid in ranks} == {f"/usr/bin/python{OTHER_PYTHON}"}
    assert owner.play().changed == 0
