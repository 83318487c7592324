import tarfile

from ansible_collections.gb10.cluster.plugins.module_utils._node.base import jobs, memory_limit, process
from ansible_collections.gb10.cluster.plugins.module_utils._node.release import nccl
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import artifact

BUILD = {"kind": "nccl", "id": "ours", "from": None}


def test_a_build_is_repeated_only_if_its_result_is_damaged(tmp_path, monkeypatch):
    """An earlier run's build can end after the next run has read the facts and planned the same job."""
    for name in ("LOGS", "STATUS"):
        monkeypatch.setattr(paths, name, tmp_path)
    for kind in ("nccl", "sources"):
        (tmp_path / kind).mkdir()
        monkeypatch.setitem(paths.ARTIFACTS, kind, tmp_path / kind)
    monkeypatch.setattr(memory_limit, "staging_limit", lambda: 2**32)
    monkeypatch.setattr(nccl, "run", lambda words: "13.3.0" if words[0] == "g++" else process.run(words))
    (tmp_path / "tree/makefiles").mkdir(parents=True)
    (tmp_path / "tree/makefiles/version.mk").write_text("NCCL_MAJOR := 2\n")
    (tmp_path / "tree/Makefile").write_text(
        f"src.build:\n\techo built >> {tmp_path}/builds\n"
        f"\tmkdir -p $(BUILDDIR)/lib $(BUILDDIR)/include; echo library > $(BUILDDIR)/{nccl.LIBRARY}\n"
    )
    with tarfile.open(tmp_path / "nccl.tar", "w") as archive:
        archive.add(tmp_path / "tree", "nccl")
    spec = {"build": BUILD, "source": BUILD | {"kind": "sources"}, "origin": {"sha256": None}}
    spec |= {"make_args": {}, "cuda_home": str(tmp_path), "jobs": 1}

    def builds_after_a_job():
        nccl.stage(jobs.Job("nccl", spec, {"nccl_archive": str(tmp_path / "nccl.tar")}))
        assert artifact.is_ready(BUILD)
        return (tmp_path / "builds").read_text().count("built")

    assert [builds_after_a_job(), builds_after_a_job()] == [1, 1]
    (artifact.folder_of(BUILD) / nccl.LIBRARY).write_text("cut")
    assert builds_after_a_job() == 2
