"""The engines' cache and archives."""

import base64
import hashlib
import tarfile
import zipfile

import pytest

from lab.engines import EngineError, prepare
from lab.engines.archives import write_tarball, write_wheel
from lab.engines.fake.libraries import nccl_tree
from lab.engines.store import cached


def test_a_folder_is_built_again_only_when_an_input_changes(tmp_path):
    source = tmp_path / "source"
    source.write_text("one")
    builds = []
    first = cached(tmp_path, "thing", [source], builds.append)
    assert cached(tmp_path, "thing", [source], builds.append) == first
    source.write_text("two")
    assert cached(tmp_path, "thing", [source], builds.append) != first
    assert len(builds) == 2


def test_a_failed_build_leaves_nothing_in_the_next(tmp_path):
    def fail(folder):
        (folder / "half").touch()
        raise EngineError("interrupted")

    with pytest.raises(EngineError):
        cached(tmp_path, "thing", [], fail)
    assert list(cached(tmp_path, "thing", [], lambda folder: None).iterdir()) == []


def test_an_unknown_engine_is_refused(tmp_path):
    with pytest.raises(EngineError, match="fake or real"):
        prepare("quick", tmp_path)


def test_a_wheel_records_every_file(tmp_path):
    with zipfile.ZipFile(write_wheel(tmp_path, "a-b", "1.0", {"a/x.py": b"x = 1\n"}, script="a = a.x:y")) as wheel:
        *rows, last = wheel.read("a_b-1.0.dist-info/RECORD").decode().splitlines()
        assert last == "a_b-1.0.dist-info/RECORD,,"
        assert len(rows) == len(wheel.namelist()) - 1
        for name, digest, size in (row.split(",") for row in rows):
            content = wheel.read(name)
            assert base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=") == hashlib.sha256(content).digest()
            assert int(size) == len(content)


def test_the_nccl_archive_has_one_top_folder_and_its_version(tmp_path):
    write_tarball(tmp_path / "nccl.tar.gz", "top", nccl_tree("2.27.3"))
    with tarfile.open(tmp_path / "nccl.tar.gz") as archive:
        assert {name.split("/")[0] for name in archive.getnames()} == {"top"}
        assert b"NCCL_MINOR   := 27\n" in archive.extractfile("top/makefiles/version.mk").read()
