"""The corners of damage. tests/unit/stored damages each file of a pair, and tests/integration a real one."""

import os
import socket
import time
from dataclasses import replace

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import store, stored_files
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import damage
from ansible_collections.gb10.cluster.plugins.module_utils._node.host import ports
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths, shapes
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import artifact


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Give the row of one of our files to a file in a scratch folder."""
    rows = {}
    monkeypatch.setattr(paths, "SPARES", tmp_path / "spares")
    monkeypatch.setattr(stored_files, "present", lambda: [path for path in rows if path.exists()])
    paths.SPARES.mkdir()

    def like(original):
        rows[tmp_path / original.name] = replace(ROW_OF(original), pattern=tmp_path / original.name)
        return tmp_path / original.name

    for module in (store, stored_files):
        monkeypatch.setattr(module, "row_of", rows.get)
    return like


ROW_OF = stored_files.row_of


def flip(path):
    state = path.stat()
    path.write_bytes(bytes([path.read_bytes()[0] ^ 1]) + path.read_bytes()[1:])
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ({"units": {"a": [1]}, "more": 1}, ""),
        ({"units": {"a": [1, True]}}, "units.a[1] has the wrong type"),
        ({"units": {}, "image": 1}, "image has the wrong type"),
        ({"image": None}, "units is missing"),
        ([], "its content has the wrong type"),
    ],
)
def test_a_misfit_is_named_by_its_place(value, fault):
    assert shapes.misfit(value, {"units": {str: [int]}, "image?": (str, None)}) == fault


def test_a_replaced_key_never_comes_back(stored):
    key = stored(paths.API_KEY)
    for text in (b"current-and-revoked", b"current"):
        store.write_bytes(key, text, 0o640)
    assert (store.fault(key), store.spare_of(key).stat().st_mode & 0o777) == ("", 0o640)
    key.write_bytes(b"")
    assert store.read_text(key) == "current"
    key.unlink()
    assert store.read_text(key) is None
    damage.refresh_spare_copies()
    assert list(paths.SPARES.iterdir()) == []


def test_a_flipped_bit_is_damage_and_the_owners_edit_is_not(stored):
    key = stored(paths.API_KEY)
    store.write_bytes(key, b"current")
    flip(key)
    assert (store.fault(key), store.read_text(key)) == ("its bytes have changed without a write", "current")
    key.write_text("edited\n")
    os.utime(key, (time.time() + 1, time.time() + 1))
    assert (store.fault(key), store.read_text(key)) == ("", "edited\n")


def test_a_folder_in_a_files_place_is_mended_and_damage_never_reaches_the_spare(stored):
    note = stored(paths.FP8_PROBE)
    store.write_json(note, {"releases": ["a"]})
    note.unlink()
    note.mkdir()
    damage.refresh_spare_copies()
    mended, left = damage.mend()
    assert ([found["fault"] for found in mended], left) == (["it cannot be read (Is a directory)"], [])
    assert note.read_text() == store.render({"releases": ["a"]})


def test_an_unreadable_attempt_is_an_unfinished_change(stored):
    attempt = stored(paths.ATTEMPT)
    attempt.write_text('{"inte')
    assert store.read_json(attempt)["intent"] == "change"


def test_a_later_format_is_not_damage(stored):
    history = stored(paths.HISTORY)
    store.write_json(history, {"accepted": []})
    history.write_text('{"format": 2}')
    assert damage.mend() == ([], [])
    with pytest.raises(NodeError, match="Update the collection"):
        store.read_json(history)


def test_the_owners_unit_of_our_name_is_neither_judged_nor_copied(stored):
    unit = stored(paths.UNITS / "ray-head.service")
    unit.write_text("[Service]\nExecStart=/bin/true\n")
    damage.refresh_spare_copies()
    assert (store.fault(unit), list(paths.SPARES.iterdir())) == ("", [])


@pytest.fixture
def weights(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("weights")
    os.utime(tmp_path / "b", (time.time() + 10**7, time.time() + 10**7))
    artifact.seal(tmp_path, artifact.measure(tmp_path, ["a", "b"]), {})
    return tmp_path


def test_a_file_dated_in_the_future_is_intact_once_sealed(weights):
    assert artifact.faults(weights, artifact.receipt(weights)) == {}


@pytest.mark.parametrize("ahead", [0, 10**7], ids=["sealed now", "sealed by a clock that was ahead"])
def test_what_hashing_finds_is_seen_afterwards_without_hashing(weights, ahead):
    os.utime(weights / paths.RECEIPT, (time.time() + ahead, time.time() + ahead))
    flip(weights / "a")
    assert artifact.intact(weights, artifact.receipt(weights))
    assert artifact.verify(weights) == ["a"]
    assert list(artifact.faults(weights, artifact.receipt(weights))) == ["a"]


def test_a_port_is_not_taken_from_the_unit_that_holds_it(monkeypatch):
    monkeypatch.setattr(ports, "read_text", lambda _: "0::/system.slice/gb10-watchdog.service\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert ports.other_holder(port, "gb10-watchdog") == ""
        assert f"(process {os.getpid()})" in ports.other_holder(port, "gb10-gateway")
