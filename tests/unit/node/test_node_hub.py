"""The model job with the lab's Hub, and with caches that Hugging Face's own client has filled from it."""

import hashlib
import json
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import jobs, store
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import observe
from ansible_collections.gb10.cluster.plugins.module_utils._node.model import model_job, model_source, weight_store
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import artifact, caches
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan.models import weights

from lab.clients import hub_client
from lab.mirror.digests import Digests
from lab.mirror.hub import Hub
from lab.mirror.server import Server

FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
FILES = {"config.json": b"{}", FIRST: b"1" * 500, SECOND: b"2" * 500}
TRAITS = {"plain": "", "sha256": "sha256", "v2": "xet-v2", "both": "xet-v2 sha256"}
FETCH = "import sys, huggingface_hub as hub\nfor name in sys.argv[1:]: hub.snapshot_download(name)"
every_kind = pytest.mark.parametrize("kind", TRAITS)
pytestmark = pytest.mark.usefixtures("node_folders", "clock")


class Site:
    """The lab's Hub on the loopback interface, with a model of each kind."""

    def __init__(self, root: Path) -> None:
        self.models, self.is_offline, self.log = root / "hub/unit", False, root / "requests"
        for kind, traits in TRAITS.items():
            (self.models / kind).mkdir(parents=True)
            for name, data in (FILES | {".traits": traits.encode()}).items():
                (self.models / kind / name).write_bytes(data)
        listener = socket.create_server(("127.0.0.1", 0))
        self.url, self.fetched = f"http://127.0.0.1:{listener.getsockname()[1]}", []
        self.hub = Hub(self.url, {}, root / "hub", Digests(root / "digests"))
        mirror = SimpleNamespace(control=lambda: {"offline": self.is_offline}, log_file=self.log)
        self.server = Server(listener, mirror, lambda *request: self.answer(*request))
        self.answer = self.hub.answer
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture
def site(tmp_path, monkeypatch):
    site, download = Site(tmp_path), model_job.download

    def noted(client, url, target, *more):
        site.fetched.append(target.name)
        download(client, url, target, *more)

    monkeypatch.setattr(model_job, "download", noted)
    monkeypatch.setattr(caches, "_ALWAYS_READ", 100)  # the shards count as large
    yield site
    site.close()


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    """The library's cache of all four models, as it is by default and with Xet turned off."""
    site = Site(root := tmp_path_factory.mktemp("library"))
    for xet in (True, False):
        env = hub_client.environment(site.url, root / f"xet-{xet}", xet)
        subprocess.run([sys.executable, "-c", FETCH, *(f"unit/{kind}" for kind in TRAITS)], env=env, check=True)
    site.close()
    return root


@pytest.fixture
def cache(homes, tmp_path, request):
    xet = getattr(request, "param", True)
    copy = Path(shutil.copytree(homes / f"xet-{xet}/hub", tmp_path / "cache", symlinks=True))
    assert (copy / "blobs").exists() == xet
    return copy


def stored(cache, kind, name):
    return next(cache.glob(f"models--unit--{kind}/snapshots/*/{name}")).resolve()


def forget_listings(cache):
    """Make a cache like one that was filled file by file."""
    for folder in list(cache.glob("*/trees")):
        shutil.rmtree(folder)


def sources(site, kind, cache=None, token=None, revision="main"):
    wanted = {"name": f"unit/{kind}", "revision": revision, "draft": None, "files": {}}
    downloads = {"env": {"HF_ENDPOINT": site.url}, "hf_token": token}
    access = model_source.Access(downloads, True, stores=weight_store.places(None))
    return observe._sources({"model": wanted, "nccl_archive": None}, access, [str(cache)] if cache else [])


def described(site, kind, cache=None, **more):
    return weights.described({"spark1": {"state": {}, "sources": sources(site, kind, cache, **more)}})[0]


def stage(site, model, cache=None, token=None):
    step = {"kind": "models", "id": model["id"], "from": None}
    spec = {"model": step, "description": model, "caches": [str(cache)] if cache else []}
    site.fetched.clear()
    model_job.stage(jobs.Job("model", spec, {"env": {"HF_ENDPOINT": site.url}, "hf_token": token}))
    folder = artifact.folder_of(step)
    assert artifact.is_ready(step)
    assert {name: (folder / name).read_bytes() for name in FILES} == FILES
    assert artifact.verify(folder) == []
    return folder


@every_kind
def test_each_kind_of_repository_is_downloaded(site, kind):
    stage(site, described(site, kind))
    assert sorted(site.fetched) == sorted(FILES)


@pytest.mark.parametrize(
    ("kind", "name", "data"),
    [
        ("sha256", "config.json", b"[]"),
        ("sha256", FIRST, b"x" * 500),
        ("both", "config.json", b"[]"),
        ("v2", FIRST, FILES[FIRST] + b"more"),
    ],
)
def test_other_bytes_than_the_listed_ones_are_refused(site, kind, name, data):
    model = described(site, kind)

    def answer(path, *more):
        reply = site.hub.answer(path, *more)
        return type(reply)(data) if path.endswith(name) else reply

    site.answer = answer
    with pytest.raises(NodeError, match=r"does not match the Hub's checksum|sends 504 bytes"):
        stage(site, model)


@every_kind
@pytest.mark.parametrize("cache", [True, False], indirect=True, ids=["xet", "http"])
@pytest.mark.parametrize("is_offline", [False, True], ids=["hub", "no-hub"])
def test_the_librarys_cache_is_used(site, cache, kind, is_offline):
    for other in TRAITS.keys() - {kind}:
        shutil.rmtree(cache / f"models--unit--{other}")
    site.is_offline = is_offline
    folder = stage(site, described(site, kind, cache), cache)
    assert site.fetched == []
    assert (folder / FIRST).samefile(stored(cache, kind, FIRST))


@every_kind
def test_a_cache_without_listings_describes_a_model_by_its_links(site, cache, kind):
    forget_listings(cache)
    site.is_offline = True
    model = described(site, kind, cache)
    assert model["files"][FIRST].get("sha256") in (None, hashlib.sha256(FILES[FIRST]).hexdigest())
    stage(site, model, cache)


@pytest.mark.parametrize("has_listings", [True, False])
@pytest.mark.parametrize(("kind", "name"), [("plain", FIRST), ("sha256", FIRST), ("both", "config.json")])
def test_a_corrupt_file_in_the_librarys_cache_is_named_and_not_used(site, cache, kind, name, has_listings):
    for other in TRAITS.keys() - {kind}:
        shutil.rmtree(cache / f"models--unit--{other}")
    has_listings or forget_listings(cache)
    site.is_offline = True
    model = described(site, kind, cache)
    stored(cache, kind, name).chmod(0o644)
    stored(cache, kind, name).write_bytes(b"x" * len(FILES[name]))
    with pytest.raises(NodeError, match="would have served, but does not match its checksum"):
        stage(site, model, cache)
    site.is_offline = False
    stage(site, described(site, kind, cache), cache)
    assert site.fetched == [name]


def test_only_a_name_that_is_a_sha256_spares_reading_a_file(cache, tmp_path, monkeypatch):
    (tmp_path / "plain").mkdir()
    (named := tmp_path / "plain" / ("0" * 64)).write_bytes(data := b"3" * 500)
    entry, read, hashes = {"size": 500, "sha256": hashlib.sha256(data).hexdigest()}, [], artifact.hashes
    monkeypatch.setattr(caches, "_ALWAYS_READ", 100)
    monkeypatch.setattr(artifact, "hashes", lambda path, as_blob: read.append(path) or hashes(path, as_blob))
    assert caches.Caches([str(cache), str(named.parent)]).find(FIRST, entry) == named
    assert read == [named]
    entry["sha256"] = hashlib.sha256(FILES[FIRST]).hexdigest()
    assert caches.Caches([str(cache / "models--unit--v2")]).find(FIRST, entry) == stored(cache, "v2", FIRST)


def test_a_file_with_only_a_xet_hash_keeps_the_sha256_that_it_arrived_with(site):
    folder = stage(site, described(site, "v2"))
    digest = artifact.receipt(folder)["digest"]
    (folder / FIRST).write_bytes(b"x" * 500)
    assert artifact.verify(folder) == [FIRST]
    stage(site, model := described(site, "v2"))
    assert (site.fetched, artifact.receipt(folder)["digest"]) == ([FIRST], digest)
    stage(site, described(site, "v2", revision=model["commit"]))
    assert site.fetched == ["config.json"]


def test_a_file_of_another_commit_is_not_taken_for_its_size(site):
    folder = stage(site, described(site, "v2"))
    (folder / paths.PIN).unlink()
    (folder / FIRST).write_bytes(b"x" * 500)
    stage(site, described(site, "v2"))


def misread(site, kind, cache, kind_of_hash):
    """Leave the pin of version 0.1.0, which took the last name in a chain of links for the file's hash."""
    model = described(site, kind, cache)
    (part,) = model["parts"].values()
    del part["is_from_hub"]
    for files in (model["files"], part["files"]):
        for name, entry in files.items():
            tag = "b" * 40 if kind_of_hash == "blob" else stored(cache, kind, name).name
            place = {"hub": entry["hub"]} if "hub" in entry else {}
            files[name] = {"size": entry["size"], "sha256" if len(tag) == 64 else "blob": tag} | place
    (folder := paths.ARTIFACTS["models"] / model["id"]).mkdir()
    store.write_json(folder / paths.PIN, model)
    return model


@every_kind
@pytest.mark.parametrize("kind_of_hash", ["sha256", "blob"])
@pytest.mark.parametrize("is_offline", [False, True], ids=["hub", "no-hub"])
def test_a_pin_with_wrong_hashes_is_healed(site, cache, kind, kind_of_hash, is_offline):
    wrong = misread(site, kind, cache, kind_of_hash)
    site.is_offline = is_offline
    folder = stage(site, healed := described(site, kind, cache), cache)
    assert (healed["id"], healed["commit"], site.fetched) == (wrong["id"], wrong["commit"], [])
    pinned = store.read_json(folder / paths.PIN)["files"][FIRST]
    assert pinned.get("sha256", pinned.get("blob")) == hashlib.sha256(FILES[FIRST]).hexdigest()


def test_healing_a_pin_does_not_follow_the_branch(site, cache):
    wrong = misread(site, "plain", cache, "sha256")
    (site.models / "plain/README.md").write_text("A later commit.")
    stage(site, healed := described(site, "plain", cache), cache)
    assert healed["commit"] == wrong["commit"]


def test_a_finished_copy_is_described_without_asking_and_one_without_its_receipt_without_the_hub(site, cache):
    site.is_offline = True
    folder = stage(site, model := described(site, "plain", cache), cache)
    assert sources(site, "plain")["model"] == model
    (folder / paths.RECEIPT).unlink()
    assert described(site, "plain") == model
    stage(site, model)


@pytest.mark.parametrize("kind", ["plain", "v2"])
@pytest.mark.parametrize("token", [None, "hf_other"])
def test_a_gated_model_asks_for_its_terms(site, kind, token):
    (site.models / kind / ".token").write_text("hf_right")
    listing = json.loads(site.hub.answer(f"/api/models/unit/{kind}/tree/main", {}, "").body)
    assert listing[-1]["xetHash"] == "*" * 64
    assert "accept its terms" in sources(site, kind, token=token)["model_error"]
    stage(site, described(site, kind, token="hf_right"), token="hf_right")
