"""What the nodes record of the inventory: what `gb10 init` makes of it, and whose changes a run would undo."""

import base64

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import deployment, history, inventories
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.remembered import ledger, snapshots, trees
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.variables import KEPT
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import from_ansible

MODELS = {"chat": {"model": "x/chat", "env": {"OWN": "in-a-model"}}, "embed": {"model": "x/embed", "memory": 0.1}}
RECIPE = """\
model: x/y
container: example.org/image:1
command: vllm serve {model}
mods: [mods/fix, "@other/more"]
pre_exec: [{copy: extra/file.txt, dest: /x}, {copy: tree}, "true"]
"""


def read(sources=(), **variables):
    given = {f"spark_{name}": value for name, value in variables.items()}
    return from_ansible.checked({"a": given | {"spark_node": 1}, "b": given | {"spark_node": 2}}, sources)


class Node:
    """A node on which each model's deployment is the number of a run."""

    def __init__(self, folder, monkeypatch):
        self.deployed, self.earlier, self.time = {}, [], 100
        monkeypatch.setattr(paths, "INVENTORIES", folder / "inventories.json")
        monkeypatch.setattr(paths, "STATE", folder)
        slots = lambda: [inventories.Slot(name) for name in self.deployed]  # noqa: E731
        monkeypatch.setattr(inventories.models, "slots_in_use", slots)
        monkeypatch.setattr(inventories.models, "label", lambda slot: {"name": slot.name})
        monkeypatch.setattr(deployment, "enabled", lambda _: True)
        monkeypatch.setattr(inventories, "_present", lambda slot: f"{slot.name} {self.deployed[slot.name]}")
        monkeypatch.setattr(inventories, "_digest", str)
        monkeypatch.setattr(history, "records", lambda _: [{"bundle": each} for each in self.earlier])

    def ledger(self):
        return ledger.read([self.recalled("ours")])

    def recalled(self, cluster):
        return {"decisions": {"cluster": cluster, "entries": {}}, "inventories": inventories.read(with_files=True)}

    def up(self, who, changing=None, fails=False, **variables):
        settings, self.time = read(**variables), self.time + 10
        ours = snapshots.take(settings)
        inventories.record("a", ledger.after(self.ledger(), ours, who, who, self.time), ours.for_node(settings, "a"))
        if not fails:
            self.earlier += [f"{name} {run}" for name, run in self.deployed.items()]
            self.deployed |= dict.fromkeys(
                [view.name for view in settings.models] if changing is None else changing, self.time
            )
            inventories.confirm(self.deployed)
        return self.time

    def undone(self, who, as_of=None, **variables):
        return ledger.undone(self.ledger(), snapshots.take(read(**variables)), who, as_of)

    def runs(self):
        return from_ansible.checked(trees.as_hosts(self.ledger().running.tree), ())


@pytest.fixture
def node(tmp_path, monkeypatch):
    return Node(tmp_path, monkeypatch)


def test_a_rollback_and_a_failed_change_leave_the_earlier_model_and_the_later_keys(node):
    first = node.up("ann", vllm_version="0.31.0")
    node.up("ann", vllm_version="0.32.0", api_keys={"new": {}}, fails=True)
    assert (node.runs().defaults.vllm_version, list(node.runs().api_keys)) == ("0.31.0", ["new"])
    node.up("ann", vllm_version="0.32.0")
    assert node.runs().defaults.vllm_version == "0.32.0"
    node.deployed[""] = first
    assert node.runs().defaults.vllm_version == "0.31.0"


def test_one_model_that_was_rolled_back_gets_the_earlier_defaults_as_its_own(node):
    first = node.up("ann", models=MODELS, vllm_version="0.31.0", vllm_args={"seed": 1})
    node.up("ann", models=MODELS, vllm_version="0.32.0", vllm_args={"dtype": "half"})
    node.deployed["embed"] = first
    chat, embed = node.runs().models
    assert (chat.vllm_version, chat.vllm_args, chat.env) == ("0.32.0", {"dtype": "half"}, {"OWN": "in-a-model"})
    assert (embed.vllm_version, embed.vllm_args) == (
        "0.31.0",
        {"dtype": None, "seed": 1, "gpu-memory-utilization": 0.1},
    )


def test_models_keys_and_options_keep_their_order(node):
    node.up(
        "ann", models=dict(reversed(MODELS.items())), api_keys={"b": {}, "a": {}}, vllm_args={"seed": 1, "dtype": "x"}
    )
    found = node.runs()
    assert [*found.entries, *found.api_keys, *found.defaults.vllm_args] == ["embed", "chat", "b", "a", "seed", "dtype"]


def test_a_node_from_another_cluster_does_not_bring_its_inventory(node):
    node.up("ann", model="x/ours")
    ours = node.recalled("ours")
    node.up("eve", model="x/theirs")
    assert ledger.read([ours, node.recalled("theirs")]).running.tree["vars"]["spark_model"] == "x/ours"


def test_a_run_names_the_changes_of_others_that_its_inventory_lacks(node):
    handed_over = node.up("ann", models=MODELS)
    node.up("bob", [], models=MODELS)
    node.up("ann", [], models=MODELS, api_keys={"guest": {}}, monitoring=True)
    lacking = {"ann": ["the key guest", "spark_monitoring"]}
    assert node.undone("bob", models=MODELS, api_port=9000) == node.undone("cid", handed_over, models=MODELS) == lacking
    assert node.undone("ann", models=MODELS) == node.undone("a new runner of a CI", models=MODELS) == {}
    node.up("bob", [], models=MODELS, api_keys={"guest": {}}, monitoring=True)
    assert node.undone("bob", handed_over, models=MODELS) == {}


def test_an_inventory_that_has_what_a_rollback_left_undoes_nothing(node):
    first = node.up("bob", vllm_version="0.31.0")
    node.up("ann", vllm_version="0.32.0")
    assert node.undone("bob", vllm_version="0.31.0") == {"ann": ["spark_vllm_version"]}
    node.deployed[""] = first
    assert node.undone("bob", vllm_version="0.31.0") == {}


def test_no_node_keeps_a_credential_for_downloads_or_a_replaced_key(node):
    secrets = {"hf_token": "planted-1", "package_index": "https://me:planted-2@index.example/simple"}
    secrets["download_env"] = {
        "HF_ENDPOINT": "https://hub.example",
        "X": "planted-3",
        "https_proxy": "http://a:planted@b",
    }
    node.up("ann", api_key="planted-4", **secrets)
    node.up("ann", api_key="second", fails=True, **secrets)
    assert "planted" not in paths.INVENTORIES.read_text()
    assert (node.runs().api_key, node.runs().download_env) == ("second", {"HF_ENDPOINT": "https://hub.example"})


def test_the_markers_of_an_inventory_get_the_clusters_secrets(node):
    given = {
        "models": MODELS,
        "api_keys": {"a": {"key": "one"}, "b": {"key": "two"}},
        "alert_url": "https://x.example/t",
    }
    node.up("ann", **given, vllm_args={"ssl-password": "three", "seed": 1}, env={"FLAG": 1})
    tree, secrets = trees.hide(node.ledger().running.tree)
    assert sorted(secrets.values()) == ["https://x.example/t", "in-a-model", "one", "three", "two"]
    marked = from_ansible.checked(trees.as_hosts(tree), ())
    assert (marked.alert_url, marked.of("chat").env) == (KEPT, {"FLAG": "1", "OWN": KEPT})
    assert from_ansible.with_kept_secrets(marked, node.ledger()) == node.runs()
    assert len(trees.unknown(trees.of(from_ansible.with_kept_secrets(marked, None)))) == len(secrets)


def test_a_recipe_with_its_mods_a_patch_and_a_lock_mean_the_same_in_another_folder(tmp_path):
    files = {"recipes/r.yaml": RECIPE, "recipes/extra/file.txt": "1", "recipes/tree/deep/file": "2", "p.diff": "3"}
    files |= {"checkout/mods/fix/run.sh": "4", "checkout/mods/fix/data/blob": "5", "checkout/mods/more/run.sh": "6"}
    for name, text in (files | {"own.txt": "vllm==0.34.0"}).items():
        (tmp_path / "a" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "a" / name).write_text(text)
    named = {"recipe": "recipes/r.yaml", "recipe_mods": ["checkout"], "patches": ["p.diff"], "vllm_lock": "own.txt"}
    first = read([str(tmp_path / "a")], **named, recipe_consent=True, runtime="container")
    for name, text in (taken := snapshots.take(first)).files.items():
        (tmp_path / "b" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "b" / name).write_bytes(base64.b64decode(text))
    second = from_ansible.checked(trees.as_hosts(taken.tree), [str(tmp_path / "b")])
    assert len(first.models[0].scripts) == 5
    assert (second.models[0].scripts, second.models[0].diffs) == (first.models[0].scripts, first.models[0].diffs)
    assert snapshots.take(second) == taken
