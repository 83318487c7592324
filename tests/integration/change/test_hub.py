"""A cache that version 0.1.0 misread, and the Hub's newer kinds of repository."""

import hashlib
import json

from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import versions

from lab.clients import hub_client
from lab.engines.fake.model import write_model
from lab.image import LOGIN
from lab.situations import released

MODELS, LARGE = "/var/lib/gb10/models", "large.bin"
MODEL_ROLE = [{"hosts": "spark", "become": True, "gather_facts": False, "roles": ["gb10.cluster.model"]}]


def publish(lab, name, traits=""):
    """Put a model on the mirror, and return the SHA-256 of a file that only it has."""
    folder, data = lab.mirror.hub / name, hashlib.shake_128(name.encode()).digest(12 * 2**20)
    folder.mkdir(parents=True)
    write_model(folder)
    (folder / LARGE).write_bytes(data)
    (folder / ".traits").write_text(traits)
    return hashlib.sha256(data).hexdigest()


def checksums(lab, owner, name):
    """Return what each node has pinned for the large file, and what that file has."""
    folder = f"{MODELS}/{name.replace('/', '--')}-*"
    pins = (json.loads(owner.sh(node, f"cat {folder}/gb10-model.json")) for node in lab.nodes)
    files = (owner.sh(node, f"sha256sum {folder}/{LARGE}", ok=(0, 1))[:64] for node in lab.nodes)
    return {pin["files"][LARGE]["sha256"] for pin in pins}, set(files)


def version_0_1_0_pins_a_xet_hash(lab, owner, tmp_path, playbook):
    wanted = publish(lab, "lab/cached")
    hub_client.hf_download(lab, "lab/cached", tmp_path / "home")
    cache = hub_client.install_cache(lab, tmp_path / "home", "spark2", LOGIN)
    blob = owner.sh("spark2", f"realpath {cache}/hub/models--lab--cached/blobs/{wanted}")
    lab.mirror.offline()
    (tree := tmp_path / "released").mkdir()
    env = released.unpack(tree, released.LAST_OF_0_1_0)
    env |= {"ANSIBLE_CALLBACK_PLUGINS": f"{tree}/lab/shortcuts/callbacks"}
    owner.play(playbook, "-e", "spark_model=lab/cached", fails=True, **env)
    assert checksums(lab, owner, "lab/cached")[0] == {blob[-64:]} != {wanted}
    assert "gb10.cluster 0.1.0 (this is" in owner.gb10("status").text
    return wanted, blob


def a_new_version_alone_restarts_no_model(owner, running):
    owner.play()
    assert json.loads(owner.gb10("status", "--json").output)["deployed_by"] == versions.of_collection()
    assert owner.invocations() == running


def the_pin_is_healed_without_the_hub(lab, owner, playbook, wanted, blob):
    assert "from spark2's cache" in owner.play(playbook, "-e", "spark_model=lab/cached").text
    assert checksums(lab, owner, "lab/cached") == ({wanted}, {wanted})
    assert owner.sh("spark2", f"find {MODELS}/ -samefile {blob}").endswith(LARGE)


def a_xet_v2_repository_in_gits_sha256_format_arrives(lab, owner, playbook):
    lab.mirror.reset()
    wanted = publish(lab, "lab/newer", "xet-v2 sha256")
    owner.play(playbook, "-e", "spark_model=lab/newer")
    assert checksums(lab, owner, "lab/newer") == ({wanted}, {wanted})


def test_a_misread_cache_and_a_newer_repository(lab, owner, tmp_path):
    (playbook := tmp_path / "model.yml").write_text(json.dumps(MODEL_ROLE))
    running = owner.invocations()
    wanted, blob = version_0_1_0_pins_a_xet_hash(lab, owner, tmp_path, str(playbook))
    a_new_version_alone_restarts_no_model(owner, running)
    the_pin_is_healed_without_the_hub(lab, owner, str(playbook), wanted, blob)
    a_xet_v2_repository_in_gits_sha256_format_arrives(lab, owner, str(playbook))
    assert owner.invocations() == running
    assert "Paris" in owner.ask()
