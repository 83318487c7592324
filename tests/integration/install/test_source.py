"""One node builds a small tree with a real CUDA library, and serves from it."""

import base64
import json
import shutil
import subprocess

import pytest

from lab.engines import source_tree
from lab.host import CACHE
from lab.starts import Bare, Made

WHEEL = "/var/lib/gb10/sources/vllm-*/vllm-*.whl"
CURRENT = "/opt/gb10/current"


def build(owner):
    """The owner has a clone on the head, and names it in the inventory."""
    lab, tree = owner.lab, owner.lab.folder / "vllm"
    tree.mkdir()
    source_tree.write_repository(tree)
    archive = subprocess.run(["tar", "-cz", "-C", tree, "."], capture_output=True, check=True).stdout
    unpack = "rm -rf /srv/vllm; mkdir /srv/vllm && base64 -d | tar -xz -C /srv/vllm && chown -R owner: /srv/vllm"
    lab.exec("spark1", "sh", "-c", unpack, stdin=base64.b64encode(archive).decode())
    for wheel in source_tree.build_wheels(CACHE):
        shutil.copy(wheel, lab.mirror.wheels)
    owner.set(spark_vllm_source={"repo": "/srv/vllm", "ref": f"v{source_tree.VERSION}"})
    owner.play()


pytestmark = pytest.mark.starts_from(Made(Bare(1), build))


@pytest.mark.leaves_as_found
def test_the_build_is_locked_and_serves(owner):
    checksum = owner.sh("spark1", f"sha256sum {WHEEL}").split()[0]
    lock = owner.sh("spark1", f"cat {CURRENT}/requirements.txt")
    assert owner.get("spark_vllm_version") != source_tree.VERSION
    assert f"vllm=={source_tree.VERSION} \\\n    --hash=sha256:{checksum}" in lock
    assert "Paris" in owner.ask()


@pytest.mark.leaves_as_found
def test_the_tree_ran_unprivileged_and_is_gone(owner):
    assert f"as uid {owner.sh('spark1', 'id -u gb10')}" in owner.sh("spark1", "cat /var/log/gb10/release.log")
    assert ".build-" not in owner.sh("spark1", "ls -A /var/lib/gb10/sources")


@pytest.mark.leaves_as_found
def test_the_installed_library_is_for_sm_121a(owner, tmp_path):
    library = tmp_path / "_C.abi3.so"
    installed = f"{CURRENT}/venv/lib/python*/site-packages/vllm/{library.name}"
    library.write_bytes(base64.b64decode(owner.sh("spark1", f"base64 {installed}")))
    options = ["--json", "--machine", owner.sh("spark1", "uname -m")]
    report = json.loads(owner.finish(owner.start("gb10", "kernels", str(library), *options)).output)
    assert [found["sass"] for found in report["libraries"]] == [{"sm_121a": 1}]
    assert not report["problems"]


@pytest.mark.leaves_as_found
def test_a_second_run_changes_nothing(owner):
    before = owner.sh("spark1", f"stat -c %y {WHEEL} /var/log/gb10/release.log")
    assert owner.play().changed == 0
    assert owner.sh("spark1", f"stat -c %y {WHEEL} /var/log/gb10/release.log") == before


@pytest.mark.rare
def test_an_extra_package_makes_a_release_from_the_same_wheel(owner):
    checksum, before = owner.sh("spark1", f"sha256sum {WHEEL}").split()[0], owner.sh("spark1", f"realpath {CURRENT}")
    owner.set(spark_extra_packages=["lab-extra"])
    owner.play()
    assert owner.sh("spark1", f"realpath {CURRENT}") != before
    assert checksum in owner.sh("spark1", f"cat {CURRENT}/requirements.txt")
    assert "Building vllm" not in owner.sh("spark1", "cat /var/log/gb10/release.log")
    assert "Paris" in owner.ask()
