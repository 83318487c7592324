"""The model job with the owner's caches, on one node."""

import hashlib
import json
import os
import shutil

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import jobs
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.model import (
    model_job,
    model_source,
    store_move,
    weight_store,
)
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import artifact, caches

COMMIT = "c" * 40
FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
FILES = {"config.json": b"{}", FIRST: b"1" * 5000, SECOND: b"2" * 5000}
WANTED = {"name": "unit/model", "revision": "main", "draft": None, "files": {}}
pytestmark = pytest.mark.usefixtures("node_folders")


def tag(name):
    data = FILES[name]
    return (
        hashlib.sha1(b"blob %d\0%b" % (len(data), data)) if name.endswith(".json") else hashlib.sha256(data)
    ).hexdigest()


@pytest.fixture
def cache(tmp_path):
    """A model as Hugging Face's client left it before 1.32. test_node_hub.py has the caches of today's."""
    root = tmp_path / "cache/models--unit--model"
    for folder in ("blobs", "refs", f"snapshots/{COMMIT}"):
        (root / folder).mkdir(parents=True)
    (root / "refs/main").write_text(COMMIT)
    for name, data in FILES.items():
        (root / "blobs" / tag(name)).write_bytes(data)
        (root / "blobs" / tag(name)).chmod(0o644)
        (root / "snapshots" / COMMIT / name).symlink_to(f"../../blobs/{tag(name)}")
    return root


def offline(cache, **changes):
    return model_source.describe(WANTED | changes, model_source.Access({}, False, caches=[str(cache.parent)]))


@pytest.fixture
def stage(serve, cache):
    """Run the job with a Hub that has the model, and return the folder and the files that were downloaded."""
    model = offline(cache)

    def run(places=(cache.parent,), status=200):
        asked = []
        url, _ = serve(
            lambda request: asked.append(name := request.path.rpartition("/")[2]) or (status, {}, FILES[name])
        )
        step = {"kind": "models", "id": model["id"], "from": None}
        spec = {"model": step, "description": model, "caches": list(map(str, places))}
        model_job.stage(jobs.Job("model", spec, {"env": {"HF_ENDPOINT": url}, "hf_token": None}))
        folder = artifact.folder_of(step)
        assert artifact.is_ready(step)
        assert {name: (folder / name).read_bytes() for name in FILES} == FILES
        return folder, sorted(asked)

    return run


def untouched(cache):
    states = {path: path.stat() for path in (cache / "blobs").iterdir()}
    return {path: (state.st_mode, state.st_mtime_ns, state.st_uid, path.read_bytes()) for path, state in states.items()}


def test_weights_are_linked_and_what_people_edit_is_copied(cache, stage):
    os.utime(cache / "blobs" / tag(FIRST), (2**32, 2**32))  # from a machine whose clock was ahead
    before = untouched(cache)
    folder, downloaded = stage()
    assert downloaded == []
    assert [(folder / name).samefile(cache / "blobs" / tag(name)) for name in FILES] == [False, True, True]
    assert untouched(cache) == before
    shutil.rmtree(cache)
    assert artifact.faults(folder, artifact.receipt(folder)) == {}


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_a_file_that_the_service_could_not_read_or_could_write_is_copied(cache, stage, mode):
    (cache / "blobs" / tag(FIRST)).chmod(mode)
    folder, downloaded = stage()
    assert (downloaded, (folder / FIRST).stat().st_nlink) == ([], 1)


def test_any_folder_is_searched_by_content(tmp_path, stage):
    (tmp_path / "plain/deep").mkdir(parents=True)
    (tmp_path / "plain/deep/renamed").write_bytes(FILES[FIRST])
    (tmp_path / "plain" / SECOND).write_bytes(b"3" * 5000)
    assert stage([tmp_path / "plain"])[1] == ["config.json", SECOND]


def test_a_corrupt_blob_is_downloaded_and_left_as_it_is(cache, stage):
    (cache / "blobs" / tag(FIRST)).write_bytes(b"x" * 5000)
    before = untouched(cache)
    with pytest.raises(NodeError, match=f"{tag(FIRST)} would have served, but does not match its checksum"):
        stage(status=503)
    assert stage()[1] == [FIRST]
    assert untouched(cache) == before


def overwrite_and_keep_the_date(path):
    state = path.stat()
    while path.stat().st_ctime_ns == state.st_ctime_ns:  # the kernel's clock for files ticks slowly
        path.write_bytes(b"x" * 5000)
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))


@pytest.mark.parametrize(
    ("edit", "stops_a_start"),
    [
        (overwrite_and_keep_the_date, True),
        (lambda path: os.truncate(path, 100), True),
        (lambda path: path.chmod(0o600), False),
        (lambda path: os.utime(path, (1, 1)), False),
    ],
)
def test_a_later_edit_is_noticed_and_mended_without_touching_the_owners_file(cache, stage, edit, stops_a_start):
    folder, _ = stage()
    edit(cache / "blobs" / tag(FIRST))
    before = untouched(cache)
    assert list(artifact.faults(folder, artifact.receipt(folder))) == [FIRST]
    assert artifact.edited_by_owner(folder) == artifact.verify(folder) == [FIRST] * stops_a_start
    assert stage()[1] == [FIRST] * stops_a_start
    assert untouched(cache) == before


def test_a_cache_describes_a_model_by_branch_or_commit_if_it_is_whole(cache):
    assert offline(cache)["commit"] == offline(cache, revision=COMMIT)["commit"] == COMMIT
    assert offline(cache)["files"][FIRST] == {"size": 5000, "sha256": tag(FIRST), "hub": ["unit/model", COMMIT, FIRST]}
    assert offline(cache, revision="v2") is None
    (cache / "snapshots" / COMMIT / SECOND).unlink()
    assert offline(cache) is None


def test_a_folder_with_too_many_files_is_named(cache, monkeypatch):
    monkeypatch.setattr(caches, "MOST_FILES", 2)
    assert caches.Caches([str(cache)]).facts(0)["crowded"] == [str(cache)]


def move(place, cache):
    store_move.stage(jobs.Job("store", {"path": place and str(place), "caches": [str(cache.parent)]}, {}))


def test_a_move_keeps_the_old_place_until_it_is_settled_and_still_watches_links(tmp_path, cache, stage):
    folder, _ = stage()
    move(tmp_path / "disk", cache)
    move(tmp_path / "disk", cache)  # after a run that ended here
    assert len(list(tmp_path.glob(f"state/models-kept/*/{FIRST}"))) == 1
    store_move.settle()
    assert [path.name for path in (tmp_path / "state").iterdir()] == ["models"]
    assert folder.resolve().parent == tmp_path / "disk"
    assert stage(())[1] == []
    assert json.loads((folder / paths.RECEIPT).read_text())["borrowed"].keys() == {FIRST, SECOND}


def test_a_store_under_another_name_is_not_emptied(tmp_path, cache, stage):
    stage()
    (tmp_path / "other name").symlink_to("disk")
    for place in ("disk", "other name"):
        move(tmp_path / place, cache)
        store_move.settle()
    assert stage(())[1] == []


def test_nothing_is_written_to_an_empty_mount_point(tmp_path, cache, stage):
    move(tmp_path / "disk", cache)
    (tmp_path / "disk" / weight_store.MARK).unlink()
    with pytest.raises(NodeError, match="probably not mounted"):
        stage()
    assert list((tmp_path / "disk").iterdir()) == []


def test_pruning_spares_the_owners_folders_and_one_that_is_being_written(tmp_path, stage):
    folder, _ = stage()
    (folder.parent / "photos").mkdir()
    with artifact.locked(folder, lambda: None), pytest.raises(NodeError, match="is being written"):
        weight_store.prune([folder.name])
    assert weight_store.prune([folder.name, "photos"]) == [folder.name]
    assert [path.name for path in folder.parent.iterdir()] == ["photos"]
