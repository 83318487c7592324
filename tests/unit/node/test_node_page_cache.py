import os

from ansible_collections.gb10.cluster.plugins.module_utils._node.host import page_cache


def test_every_file_is_dropped_whole_and_odd_entries_do_not_stop_a_start(tmp_path, monkeypatch):
    (tmp_path / "model/gb10-draft").mkdir(parents=True)
    files = [tmp_path / "model/a.safetensors", tmp_path / "model/gb10-draft/b.safetensors"]
    for path in files:
        path.write_bytes(b"weights")
    (tmp_path / "model/gone").symlink_to("nowhere")
    advised = set()
    monkeypatch.setattr(os, "posix_fadvise", lambda handle, *rest: advised.add((os.fstat(handle).st_ino, *rest)))
    page_cache.drop(tmp_path)
    page_cache.drop(tmp_path / "missing")
    assert advised == {(path.stat().st_ino, 0, 0, os.POSIX_FADV_DONTNEED) for path in files}
