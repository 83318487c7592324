import base64
import gzip
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import store
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import rehearsal
from ansible_collections.gb10.cluster.plugins.module_utils._node.release import pruning
from ansible_collections.gb10.cluster.plugins.module_utils._node.release.container import (
    archive,
    build,
    image_drift,
    inspect,
    run,
    stage,
    units,
)
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import artifact

ENTRY = {"Config": "c.json", "Layers": ["a/layer.tar", "b/layer.tar"], "RepoTags": ["owners:latest"]}


def saved(*entries, **more):
    files = {"c.json": b"{}", "a/layer.tar": b"A" * 2000, "b/layer.tar": b"B", "index.json": b"{}", **more}
    return build.files_as_tar({**files, "manifest.json": json.dumps(entries).encode()})


def contents(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def retagged(tmp_path, data):
    (tmp_path / "image").write_bytes(data)
    archive.retag(tmp_path / "image", out := io.BytesIO(), "ours:1")
    return contents(out.getvalue())


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_archive_is_loaded_under_our_name_alone(tmp_path, pack):
    found = retagged(tmp_path, pack(saved(ENTRY)))
    assert json.loads(found.pop("manifest.json")) == [{**ENTRY, "RepoTags": ["ours:1"]}]
    assert found == {"c.json": b"{}", "a/layer.tar": b"A" * 2000, "b/layer.tar": b"B"}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"no tar", "not a whole archive"),
        (saved(ENTRY)[:2000], "not a whole archive"),
        (saved(ENTRY, ENTRY), "holds 2 images"),
        (build.files_as_tar({"etc/passwd": b""}), "no readable manifest.json"),
        (saved(ENTRY | {"Layers": ["a/layer.tar", "gone"]}), "lacks 1 of the image's 2 layers, such as gone"),
        (saved(ENTRY | {"Layers": None}), "lists no layers"),
        (saved(ENTRY | {"Config": "gone"}), "lacks the image's configuration"),
    ],
    ids=["text", "cut", "two", "export", "layer", "layers", "configuration"],
)
def test_a_bad_archive_is_named(tmp_path, data, words):
    with pytest.raises(NodeError, match=words):
        retagged(tmp_path, data)


def test_a_layer_that_docker_did_not_save_is_named(tmp_path):
    with pytest.raises(NodeError, match="`docker save` wrote lacks 1 of the image's 1 layers"):
        archive.split(io.BytesIO(saved(ENTRY | {"Layers": ["gone"]})), tmp_path)


def test_a_layer_may_be_a_link_to_one_that_is_there(tmp_path):
    def linked(target):
        with tarfile.open(fileobj=(data := io.BytesIO(saved(ENTRY | {"Layers": ["c/layer.tar"]}))), mode="a") as tar:
            link = tarfile.TarInfo("c/layer.tar")
            link.type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
        return data.getvalue()

    assert retagged(tmp_path, linked("../b/layer.tar"))["c/layer.tar"] == b"B"
    with pytest.raises(NodeError, match="such as d/layer"):
        retagged(tmp_path, linked("../d/layer.tar"))


def test_layers_are_kept_by_hash_shared_between_images_and_joined_again(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for folder, top in ((first, b"B"), (second, b"other")):
        folder.mkdir()
        files, manifest = archive.split(io.BytesIO(saved(ENTRY, **{"b/layer.tar": top})), folder)
        assert files == artifact.measure(folder, os.listdir(folder))
        artifact.seal(folder, files, {})
    assert (first / manifest["Layers"][0]).samefile(second / manifest["Layers"][0])
    archive.join(second, manifest, "ours:2", out := io.BytesIO())
    found = contents(out.getvalue())
    assert [found[name] for name in json.loads(found["manifest.json"])[0]["Layers"]] == [b"A" * 2000, b"other"]


def test_an_archive_is_hashed_again_when_replaced_and_remembered_when_deleted(tmp_path, monkeypatch):
    monkeypatch.setitem(paths.ARTIFACTS, "images", tmp_path)
    file = tmp_path / "image.tar"
    assert inspect.describe_archive(file) is None
    file.write_bytes(b"one")
    first = inspect.describe_archive(file)
    (tmp_path / "pin-1").mkdir()
    artifact.seal(tmp_path / "pin-1", {}, {"pin": {"name": str(file), "archive": first}})
    file.write_bytes(b"other")
    assert inspect.describe_archive(file)["sha256"] == hashlib.sha256(b"other").hexdigest()
    file.unlink()
    assert inspect.describe_archive(file) == first


def test_named_files_are_lent_but_never_the_system_or_the_images_own(tmp_path):
    for name in ("a b,c.jinja", "lora", "draft", "venv"):
        (tmp_path / name).touch()
    words = [f"--chat-template={tmp_path}/a b,c.jinja", f"--lora-modules=x={tmp_path}/lora", f"{tmp_path}/absent"]
    words += [json.dumps({"model": f"{tmp_path}/draft"}), f"{tmp_path}/venv", "/usr/bin/env", "/", "/etc", "//etc"]
    found = run.named_paths(words, [f"{tmp_path}/venv/bin/python"])
    assert [path.name for path in found] == ["a b,c.jinja", "draft", "lora"]
    assert run.mount(Path('/a,b"')) == '--mount=type=bind,"source=/a,b""","target=/a,b""",readonly'


def test_the_first_line_of_input_becomes_the_program_and_the_rest_is_its_own():
    image = {"programs": {"python": sys.executable}, "env": {"A": "image", "B": "image"}}
    script = "import os, sys; print([os.environ.get(name) for name in 'ABCD'], sys.stdin.read())"
    given = run.opening(image, ["python", "-c", script], {"B": "two\nlines", "C": None}) + "rest"
    command = [sys.executable, *run.first_program()]
    done = subprocess.run(command, input=given, env={"C": "x", "D": "kept"}, text=True, capture_output=True)
    assert done.stdout == "['image', 'two\\nlines', None, 'kept'] rest\n"


def test_an_entry_point_gives_only_what_it_added():
    output = "A banner\ngb10-environmentPATH=/venv/bin:/bin\0SAME=1\0PWD=/\0NVIDIA_CPU_ONLY=1\0NEW=a=b\0"
    assert build.added_variables(output, ["PATH=/bin", "SAME=1"]) == {"PATH": "/venv/bin:/bin", "NEW": "a=b"}
    assert build.added_variables("usage: serve MODEL\0", []) == {}


def test_a_scripts_files_stay_in_its_folder():
    script = {"name": "mod", "command": "./run.sh", "files": {"a/b": base64.b64encode(b"x").decode()}}
    folder, files = build.script_files(2, script)
    assert files == {f"{folder[1:]}/.gb10-command": b"./run.sh", f"{folder[1:]}/a/b": b"x"}
    with pytest.raises(NodeError, match="outside its folder"):
        build.script_files(2, script | {"files": {"../b": ""}})


def test_our_account_replaces_one_with_its_name_or_number():
    text = "root:x:0:0::/root:/bin/sh\nother:x:810:1::/:/bin/sh\ngb10:x:5:5::/:/bin/sh"
    assert stage.with_account(text, "gb10:x:810:810") == "root:x:0:0::/root:/bin/sh\ngb10:x:810:810\n"


def test_only_changed_packages_are_drift():
    changes = "C /s\nC /s/vllm\nC /s/vllm/envs.py\nC /s/ray\nA /s/ray/__pycache__\nA /tmp/x\nD /s/old-1.dist-info\n"
    assert [(each["package"], each["count"]) for each in image_drift.edits(changes, ["/s"])] == [
        ("old", 1),
        ("vllm", 1),
    ]


def test_the_rehearsal_does_not_blame_the_owner_for_the_images_variables():
    verdicts = [{"verdict": "unknown", "text": "VLLM_BUILD, VLLM_TYPO"}, {"verdict": "accepted", "text": ""}]
    assert rehearsal.without_variables(verdicts, ["VLLM_BUILD"])[0]["text"] == "VLLM_TYPO"
    assert rehearsal.without_variables(verdicts, ["VLLM_BUILD", "VLLM_TYPO"]) == verdicts[1:]


def test_the_override_goes_and_the_owners_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "UNITS", tmp_path)
    for unit in ("ray-head", "vllm-serve"):
        units.set_up(FIRST, unit, True)
    (tmp_path / "ray-head.service.d/mine.conf").touch()
    for unit in ("ray-head", "vllm-serve"):
        units.set_up(FIRST, unit, False)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["mine.conf", "ray-head.service.d"]


def test_pruning_spares_the_image_that_waits_to_replace_a_kept_release(tmp_path, monkeypatch):
    kept = []
    monkeypatch.setattr(paths, "RELEASES", tmp_path)
    monkeypatch.setattr(pruning.prune, "prune", kept.extend)
    for name, tag in (("image-a", "plain"), (".image-a.new", "fallback")):
        (tmp_path / name).mkdir()
        store.write_json(tmp_path / name / paths.RECEIPT, {"packages": None, "image": {"tag": tag}})
    (tmp_path / "previous").symlink_to("image-a")
    pruning.remove_unused()
    assert [image["tag"] for image in kept] == ["plain", "fallback"]
