"""The module `_node`, run as Ansible runs it: its text with the arguments in it, on Python's standard input."""

import base64
import hashlib
import json
import subprocess
import sys

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.variables import COLLECTION
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import node_zipapp

PROGRAM = node_zipapp.build()
SHA256 = hashlib.sha256(PROGRAM).hexdigest()


@pytest.fixture
def call(tmp_path):
    """Call a function on a node whose /opt/gb10/bin and /run are the test's folder."""
    text = (COLLECTION / "plugins/modules/_node.py").read_text()
    text = text.replace("/opt/gb10/bin", str(tmp_path)).replace("/run/", f"{tmp_path}/")

    def run(name="folders.make", check_mode=False, sends_program=False, **arguments):
        encoded = base64.b64encode(json.dumps(arguments or {"missing": []}).encode()).decode()
        given = {"call": name, "arguments": encoded, "sha256": SHA256, "_ansible_check_mode": check_mode}
        given["program"] = base64.b64encode(PROGRAM).decode() if sends_program else None
        module = text.replace("<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>", json.dumps(given))
        return json.loads(subprocess.check_output([sys.executable, "-I"], input=module, text=True))

    return run


@pytest.mark.parametrize("installed", [None, b"", PROGRAM[:-100]], ids=["none", "empty", "cut short"])
def test_a_node_without_this_program_asks_for_it_and_keeps_nothing(call, tmp_path, installed):
    if installed is not None:
        (tmp_path / "gb10-node").write_bytes(installed)
    assert call() == {"needs_program": True}
    assert call(sends_program=True) == {"changed": False, "has_program": False}
    assert not (tmp_path / "gb10").exists()


def test_the_installed_program_is_unpacked_for_root_alone_and_replaces_an_earlier_one(call, tmp_path):
    (tmp_path / "gb10-node").write_bytes(PROGRAM)
    (tmp_path / "gb10/code/earlier").mkdir(parents=True)
    assert call() == call() == {"changed": False, "has_program": True}
    assert [path.name for path in (tmp_path / "gb10/code").iterdir()] == [SHA256]
    assert (tmp_path / "gb10/code").stat().st_mode & 0o777 == 0o700


def test_check_mode_writes_nothing(call, tmp_path):
    (tmp_path / "gb10-node").write_bytes(PROGRAM)
    assert call(check_mode=True, missing=["/etc/gb10"]) == {"changed": True, "has_program": True}
    assert not (tmp_path / "gb10").exists()


def test_a_folder_that_cannot_be_made_does_not_stop_the_call(call, tmp_path):
    (tmp_path / "gb10-node").write_bytes(PROGRAM)
    (tmp_path / "gb10").write_text("in the way")
    assert call() == {"changed": False, "has_program": True}


def test_an_unknown_call_is_an_error(call):
    answer = call("folders.paint", sends_program=True)
    assert (answer["failed"], "paint" in answer["msg"]) == (True, True)
