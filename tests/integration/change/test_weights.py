"""Weights from the owner's caches, pruning them, and a store on a share."""

import hashlib
import json

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import versions

from lab.clients import hub_client
from lab.engines.fake.model import SHARDS, write_model
from lab.image import LOGIN
from lab.owner import eventually
from lab.situations import released
from lab.situations.mishaps import await_serving

MODELS, SHARE = "/var/lib/gb10/models", "/mnt/nas"
STORE = f"{SHARE}/gb10"
LARGE, MIB = "large.bin", 2**20
MODEL_ROLE = [{"hosts": "spark", "become": True, "gather_facts": False, "roles": ["gb10.cluster.model"]}]


def publish(lab, name, mebibytes=4):
    """Put a model on the mirror, and return the SHA-256 of a file that only it has."""
    folder, data = lab.mirror.hub / name, hashlib.shake_128(name.encode()).digest(mebibytes * MIB)
    folder.mkdir(parents=True)
    write_model(folder)
    (folder / LARGE).write_bytes(data)
    return hashlib.sha256(data).hexdigest()


def model_role(tmp_path):
    (playbook := tmp_path / "model.yml").write_text(json.dumps(MODEL_ROLE))
    return str(playbook)


def folder_of(name):
    """Return a pattern for a model's folder that leaves out the one for changed files beside it."""
    return f"{MODELS}/{name.replace('/', '--')}-{'?' * 12}"


def checksum(owner, node, name):
    return owner.sh(node, f"sha256sum {folder_of(name)}/{LARGE}").split()[0]


def weights(owner, *options, fails=False):
    output = owner.gb10("weights", "--json", *options, fails=fails).output
    return json.loads(output[output.index('{\n  "ok"') :])


def received(owner, node):
    links = json.loads(owner.sh(node, "ip -json -stats link"))
    return sum(link["stats64"]["rx"]["bytes"] for link in links if link["mtu"] == 9000)


def a_workers_cache_serves_without_the_hub(lab, owner, tmp_path):
    wanted = publish(lab, "lab/cached")
    hub_client.hf_download(lab, "lab/cached", tmp_path / "home")
    cache = hub_client.install_cache(lab, tmp_path / "home", "spark2", LOGIN)
    state = f"find {cache} -printf '%p %m %u %s %T@\\n' | sort"
    before = owner.sh("spark2", state)
    lab.mirror.offline()
    owner.set(spark_model="lab/cached")
    assert "from spark2's cache" in owner.play().text
    assert "Paris" in owner.ask()
    assert [checksum(owner, node, "lab/cached") for node in lab.nodes] == [wanted, wanted]
    assert owner.sh("spark2", state) == before
    blob = owner.sh("spark2", f"realpath {cache}/hub/models--lab--cached/blobs/{wanted}")
    assert owner.sh("spark2", f"find {MODELS}/ -samefile {blob}").endswith(LARGE)
    return wanted, blob


def an_edit_in_the_cache_is_noticed_and_left_alone(owner, wanted, blob):
    edit = f"cp -p {blob} /tmp/was; printf edited | dd of={blob} conv=notrunc; touch -r /tmp/was {blob}"
    owner.sh("spark2", edit)
    edited = owner.sh("spark2", f"sha256sum {blob}; stat -c '%a %Y' {blob}")
    owner.sh("spark2", "systemctl restart ray-worker")
    eventually(
        lambda: "is linked from a cache, and was changed there" in owner.sh("spark2", "journalctl -u ray-worker")
    )
    assert "it was changed in the cache that it is linked from" in owner.play().text
    assert checksum(owner, "spark2", "lab/cached") == wanted
    assert owner.sh("spark2", f"sha256sum {blob}; stat -c '%a %Y' {blob}") == edited
    await_serving(owner)


def pruning_waits_for_a_run_and_for_the_download_that_outlives_it(lab, owner, background, tmp_path):
    lab.mirror.reset()
    publish(lab, "lab/third")
    owner.set(spark_model="lab/third")
    owner.play()
    wanted = publish(lab, "lab/large", 64)
    lab.mirror.throttle(LARGE, rate=50_000, endless=True)
    run = background("-e", "spark_model=lab/large", playbook=model_role(tmp_path))
    run.until("KiB/s")
    assert "Another run is changing this cluster" in owner.gb10("weights", "--prune", "--yes", fails=True).text
    run.kill()
    assert "add --yes" in owner.gb10("weights", "--prune", fails=True).text
    report = weights(owner, "--prune", "--yes")
    assert [each["model"] for each in report["pruned"]] == ["lab/tiny-chat"]
    assert {each["model"]: each["kept_because"][0] for each in report["weights"]} == {
        "lab/cached": "a rollback returns to it",
        "lab/large": "spark1 is fetching it",
        "lab/third": "serves",
    }
    assert not [path for node in lab.nodes for path in owner.existing(node, f"{MODELS}/lab--tiny-chat-*")]
    return wanted


def a_download_that_was_killed_in_mid_range_goes_on(lab, owner, wanted, tmp_path):
    note = f"cat {MODELS}/lab--large-*/.{LARGE}.gb10-ranges"

    def missing():
        return sum(end - first for first, end in json.loads(owner.sh("spark1", note))["missing"])

    eventually(lambda: missing() < 64 * MIB)
    owner.sh("spark1", "systemctl kill --signal=KILL gb10-job-model")
    eventually(lambda: len(lab.mirror.requests(f"lab/large/.*{LARGE}")) == 8)
    left = missing()
    lab.mirror.reset()
    lab.mirror.clear_log()
    owner.play(model_role(tmp_path), "-e", "spark_model=lab/large")
    assert left % (8 * MIB)
    assert sum(request.bytes for request in lab.mirror.requests(LARGE)) == left
    assert [checksum(owner, node, "lab/large") for node in lab.nodes] == [wanted, wanted]


def test_weights_from_a_cache_serve_without_the_hub(lab, owner, tmp_path):
    a_workers_cache_serves_without_the_hub(lab, owner, tmp_path)


@pytest.mark.rare
def test_weights_from_a_cache_and_pruning(lab, owner, background, tmp_path):
    an_edit_in_the_cache_is_noticed_and_left_alone(owner, *a_workers_cache_serves_without_the_hub(lab, owner, tmp_path))
    wanted = pruning_waits_for_a_run_and_for_the_download_that_outlives_it(lab, owner, background, tmp_path)
    a_download_that_was_killed_in_mid_range_goes_on(lab, owner, wanted, tmp_path)
    owner.play("rollback.yml")
    assert owner.deployment("spark1")["model"]["name"] == "lab/cached"
    lab.poweroff("spark2", hard=True)
    report = weights(owner, "--prune", "--yes", fails=True)
    assert (list(report["problems"]), report["pruned"], len(report["weights"])) == (["spark2"], [], 3)


def the_store_moves_to_a_share_without_a_download_or_a_restart(lab, owner):
    owner.set(spark_model_store=STORE)
    lab.mount_share(SHARE, "spark1")
    owner.sh("spark2", f"mkdir -p {SHARE}")
    assert "spark2: spark_model_store is /mnt/nas/gb10, which is on the system's disk" in owner.play(fails=True).text
    share, running = lab.mount_share(SHARE, "spark2"), owner.invocations()
    (share / "gb10/holiday photos").mkdir(parents=True)
    lab.mirror.offline()
    owner.play()
    assert owner.invocations() == running
    assert sorted(path.name for path in share.rglob("*.safetensors")) == sorted(SHARDS.values())
    assert [owner.sh(node, "find /var/lib/gb10 -name '*.safetensors'") for node in lab.nodes] == ["", ""]
    lab.mirror.reset()
    return share


def a_share_that_vanishes_fills_no_other_disk(lab, owner, background, tmp_path):
    wanted = publish(lab, "lab/large", 32)
    lab.mirror.throttle(LARGE, rate=100_000, endless=True)
    run = background("-e", "spark_model=lab/large", playbook=model_role(tmp_path))
    run.until("model: downloading")
    for node in lab.nodes:
        owner.sh(node, f"umount --lazy {SHARE}")
    lab.mirror.reset()
    assert "its disk is probably not mounted" in run.failure()
    assert "its disk is probably not mounted" in owner.play(fails=True).text
    assert "its disk is probably not mounted" in owner.gb10("check", fails=True).text
    owner.sh("spark2", "systemctl restart ray-worker")
    eventually(lambda: f"Waiting for the model store {STORE}" in owner.sh("spark2", "journalctl -u ray-worker"))
    assert [owner.sh(node, f"ls -A {SHARE}") for node in lab.nodes] == ["", ""]
    lab.mount_share(SHARE, *lab.nodes)
    await_serving(owner)
    return wanted


def a_model_on_the_share_is_written_once(owner, wanted, tmp_path):
    before = received(owner, "spark2")
    owner.play(model_role(tmp_path), "-e", "spark_model=lab/large")
    assert received(owner, "spark2") - before < 2 * MIB
    assert checksum(owner, "spark2", "lab/large") == wanted


@pytest.mark.rare
def test_a_store_on_a_share(lab, owner, background, tmp_path):
    share = the_store_moves_to_a_share_without_a_download_or_a_restart(lab, owner)
    wanted = a_share_that_vanishes_fills_no_other_disk(lab, owner, background, tmp_path)
    a_model_on_the_share_is_written_once(owner, wanted, tmp_path)
    lab.mirror.offline()
    owner.set(spark_model_store=None)
    owner.play(model_role(tmp_path))
    assert [path.name for path in share.rglob("*")] == ["gb10", "holiday photos"]
    assert [checksum(owner, node, "lab/large") for node in lab.nodes] == [wanted, wanted]
    owner.set(spark_model_store=STORE)
    owner.play(model_role(tmp_path))
    owner.gb10("uninstall", "--yes", "-e", "spark_keep_models=false")
    assert [path.name for path in share.rglob("*")] == ["gb10", "holiday photos"]
    assert [owner.existing(node, "/var/lib/gb10") for node in lab.nodes] == [[], []]


@pytest.mark.rare
def test_the_owners_files_outlast_pruning_a_move_and_uninstalling(lab, owner, tmp_path):
    served, store, source = owner.deployment("spark1")["model"]["path"], "/srv/weights", "/srv/theirs"
    owner.sh("spark1", f"mkdir {source} && cp {served}/*.safetensors {served}/[ct]*.json {source}")
    owner.play(model_role(tmp_path), "-e", f"spark_model={source}")
    unused = owner.sh("spark1", f"echo {MODELS}/theirs-*")
    theirs = [f"{MODELS}/my-finetune/{LARGE}", f"{MODELS}/latest", f"{unused}/config.json", "/etc/gb10/chat.jinja"]
    owner.sh("spark1", f"cp -a {unused} {MODELS}/my-finetune && ln -s my-finetune/{LARGE} {MODELS}/latest")
    owner.sh("spark1", f"echo trained | tee {' '.join(theirs)}")

    text = owner.gb10("weights", "--prune", "--yes").text
    assert f"Deleted our copy of {source}," in text
    assert f"left alone on spark1: {MODELS}/latest, {MODELS}/my-finetune, {unused}" in text
    assert (owner.sh("spark1", f"ls -A {unused}"), owner.existing("spark2", unused)) == ("config.json", [])

    owner.sh("spark2", f"echo trained > {served}/config.json")
    owner.set(spark_model_store=store)
    text = owner.play(model_role(tmp_path)).text
    assert f"are not ours, and stay: {MODELS}/latest" in text
    assert f"renamed to {MODELS}-kept" in text
    assert owner.sh("spark1", f"cat {MODELS}/latest") == "trained"
    assert len({owner.sh(node, f"sha256sum {served}/config.json") for node in lab.nodes}) == 1

    text = owner.gb10("uninstall", "--yes").text
    assert f"of weights in {store}." in text
    assert f"spark1 keeps what we did not write: {MODELS}/latest, {MODELS}/my-finetune" in text
    owner.gb10("uninstall", "--yes", "-e", "spark_keep_models=false")
    assert owner.sh("spark1", f"cat {' '.join(theirs)}").split() == ["trained"] * len(theirs)
    assert owner.existing("spark1", "/opt/gb10", "/var/cache/gb10", "/var/log/gb10", "/run/gb10") == []
    assert owner.existing("spark2", "/*/gb10", "/var/cache/gb10", "/var/log/gb10") == []
    left = f"find {store} /var/lib/gb10 -not -type d -not -path '*/my-finetune/*'"
    assert owner.sh("spark2", left) == f"{served}/config.json"
    assert owner.sh("spark1", f"{left} | sort; find /etc/gb10 -mindepth 1").split() == theirs[1:]


def pinned_and_found(lab, owner, name):
    """Return what each node has pinned for the large file, and what that file has."""
    folder = folder_of(name)
    pins = (json.loads(owner.sh(node, f"cat {folder}/gb10-model.json")) for node in lab.nodes)
    files = (owner.sh(node, f"sha256sum {folder}/{LARGE}", ok=(0, 1))[:64] for node in lab.nodes)
    return {pin["files"][LARGE]["sha256"] for pin in pins}, set(files)


def version_0_1_0_pins_a_xet_hash(lab, owner, tmp_path, playbook):
    wanted = publish(lab, "lab/cached", 12)
    hub_client.hf_download(lab, "lab/cached", tmp_path / "home")
    cache = hub_client.install_cache(lab, tmp_path / "home", "spark2", LOGIN)
    blob = owner.sh("spark2", f"realpath {cache}/hub/models--lab--cached/blobs/{wanted}")
    lab.mirror.offline()
    (tree := tmp_path / "released").mkdir()
    env = released.unpack(tree, released.LAST_OF_0_1_0)
    env |= {"ANSIBLE_CALLBACK_PLUGINS": f"{tree}/lab/shortcuts/callbacks"}
    owner.play(playbook, "-e", "spark_model=lab/cached", fails=True, **env)
    assert pinned_and_found(lab, owner, "lab/cached")[0] == {blob[-64:]} != {wanted}
    assert "gb10.cluster 0.1.0 (this is" in owner.gb10("status").text
    return wanted, blob


def a_new_version_alone_restarts_no_model(owner, running):
    owner.play()
    assert json.loads(owner.gb10("status", "--json").output)["deployed_by"] == versions.of_collection()
    assert owner.invocations() == running


def the_pin_is_healed_without_the_hub(lab, owner, playbook, wanted, blob):
    assert "from spark2's cache" in owner.play(playbook, "-e", "spark_model=lab/cached").text
    assert pinned_and_found(lab, owner, "lab/cached") == ({wanted}, {wanted})
    assert owner.sh("spark2", f"find {MODELS}/ -samefile {blob}").endswith(LARGE)


def a_xet_v2_repository_in_gits_sha256_format_arrives(lab, owner, playbook):
    lab.mirror.reset()
    wanted = publish(lab, "lab/newer", 12)
    (lab.mirror.hub / "lab/newer/.traits").write_text("xet-v2 sha256")
    owner.play(playbook, "-e", "spark_model=lab/newer")
    assert pinned_and_found(lab, owner, "lab/newer") == ({wanted}, {wanted})


@pytest.mark.rare
def test_a_misread_cache_and_a_newer_repository(lab, owner, tmp_path):
    playbook, running = model_role(tmp_path), owner.invocations()
    wanted, blob = version_0_1_0_pins_a_xet_hash(lab, owner, tmp_path, playbook)
    a_new_version_alone_restarts_no_model(owner, running)
    the_pin_is_healed_without_the_hub(lab, owner, playbook, wanted, blob)
    a_xet_v2_repository_in_gits_sha256_format_arrives(lab, owner, playbook)
    assert owner.invocations() == running
    assert "Paris" in owner.ask()
