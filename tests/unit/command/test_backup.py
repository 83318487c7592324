"""`gb10 backup`, `restore` and `init` on an installed cluster, with nodes that are dictionaries."""

import json

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway.haproxy_config import fingerprint
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import decisions
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.json_values import digest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.remembered import snapshots, trees
from click.testing import CliRunner

from gb10 import inventory, node_calls
from gb10.cli import main
from gb10.handover import backup_file, vault
from gb10.options import Target

HOSTS = """\
spark:
  hosts:
    left: {ansible_host: 192.0.2.1, spark_node: 1}
    right: {ansible_host: 192.0.2.2, spark_node: 2, spark_gpu_clock_limit: 2000}
  vars:
    spark_models:
      3.10: {model: x/y, nodes: [right], env: {OWN: !unsafe "{{ secret }}"}, args: {seed: 007}}
      chat: {model: x/z, aliases: ["no"], nodes: [left]}
    spark_api_keys: {laptop: {key: the-laptops-key}, phone: {}}
"""
NEW_HOSTS = """\
spark:
  hosts:
    spark1: {ansible_host: 192.0.2.7, spark_node: 1}
    spark2: {ansible_host: 192.0.2.8, spark_node: 2}
  vars:
    spark_model: x/other
    ansible_user: "{{ lookup('env', 'USER') }}"
"""
KEYS = {"api_key": "the-main-key", "engine_key": "inner", "keys/laptop": "the-laptops-key", "keys/phone": "phones"}
COUNTED = ["source", "2027-01-01", "laptop", "chat", 1, 20, 0, 3]


def node(keys=KEYS, cluster="ours", revoked=()):
    values = {decisions.REVOKED + fingerprint(KEYS[name]): name for name in revoked}
    known = decisions.decide({"cluster": cluster, "entries": {}}, values | {"lent/right": {}}, "someone", 1)
    held = {name: {"value": value, "lineage": [digest(value)], "written": 0} for name, value in keys.items()}
    recalled = {"decisions": known if cluster else decisions.none(), "inventories": None}
    found = {"recalled": recalled, "keys": held, "locks": {"0.31": "vllm==0.31"}, "models": {}, "images": {}}
    return found | {"usage": [COUNTED] * bool(keys), "usage_faults": []}


BARE = node({}, "")


class Desk:
    """A folder with an inventory, its backup and the password. `nodes` is what every node answers."""

    def __init__(self, folder, monkeypatch):
        self.hosts, self.file, self.password = folder / "sparks/hosts.yml", folder / "backup", folder / "password"
        self.nodes, self.restored = node(), {}
        self.hosts.parent.mkdir()
        self.hosts.write_text(HOSTS)
        self.password.write_text("open sesame\n")
        monkeypatch.setattr(node_calls, "call", self._call)

    def _call(self, _, name, arguments):
        self.restored = arguments if name == "backup.restore" else self.restored
        return dict.fromkeys(arguments, self.nodes), {}

    def gb10(self, command, *options):
        inventory.vault_secrets.cache_clear()
        given = [str(self.file), "-i", str(self.hosts.parent), f"--vault-password-file={self.password}", *options]
        return CliRunner().invoke(main, [command, *given], catch_exceptions=False)

    def settings(self):
        return inventory.load(Target((str(self.hosts.parent),), (), False, False, False, (), ()))

    def refuses(self, words):
        before = {path: path.read_bytes() for path in self.hosts.parent.rglob("*") if path.is_file()}
        done = self.gb10("restore", "--yes")
        assert (done.exit_code, words in done.stderr, len(done.stderr.splitlines())) == (2, True, 1), done.output
        assert {path: path.read_bytes() for path in self.hosts.parent.rglob("*") if path.is_file()} == before
        assert self.restored == {}


@pytest.fixture
def desk(tmp_path, monkeypatch):
    desk = Desk(tmp_path, monkeypatch)
    assert desk.gb10("backup").exit_code == 0
    desk.nodes = BARE
    return desk


def test_a_backup_is_a_private_vault_and_replaces_only_a_backup_and_only_when_asked(desk):
    text = desk.file.read_bytes()
    assert (desk.file.stat().st_mode & 0o777, b"laptop" in text) == (0o600, False)
    assert json.loads(vault.decrypt(text, [b"open sesame"]))["keys"]["api_key"]["value"] == "the-main-key"
    assert "add --yes" in desk.gb10("backup").stderr
    assert "No node that answers has a cluster" in desk.gb10("backup", "--yes").stderr
    assert desk.file.read_bytes() == text
    desk.file.write_text("a thesis")
    assert ("is no backup" in desk.gb10("backup", "--yes").stderr, desk.file.read_text()) == (True, "a thesis")


def test_new_sparks_get_the_keys_and_the_inventory_that_has_the_settings_stays(desk):
    assert desk.gb10("restore").exit_code == 0
    given = desk.restored["right"]
    assert {name: key["value"] for name, key in given["kinds"]["keys"].items()} == KEYS
    assert (given["kinds"]["locks"], given["decisions"]) == ({"0.31": "vllm==0.31"}, {"cluster": "ours", "entries": {}})
    assert (desk.hosts.read_text(), given["counts"]) == (HOSTS, [COUNTED])


def test_a_new_inventory_gets_the_settings_as_typed_for_its_own_hosts_and_no_secret(desk):
    desk.hosts.write_text(NEW_HOSTS)
    assert ("add --yes" in desk.gb10("restore").stderr, desk.restored) == (True, {})
    assert desk.gb10("restore", "--yes").exit_code == 0
    text, settings = desk.hosts.read_text(), desk.settings()
    assert desk.hosts.with_suffix(".yml.bak").read_text() == NEW_HOSTS
    assert ("lookup('env', 'USER')" in text, "secret" in text, "the-laptops-key" in text) == (True, False, False)
    model = settings.of("3.10")
    assert (model.members, model.vllm_args, settings.of("chat").aliases) == (["spark2"], {"seed": "007"}, ("no",))
    assert [(each.host, each.gpu_clock_limit) for each in settings.nodes] == [("192.0.2.7", None), ("192.0.2.8", 2000)]
    kept = desk.restored["spark2"]["inventory"]["snapshot"]["secrets"]
    revealed = trees.reveal(snapshots.take(settings).tree, {path: json.loads(each) for path, each in kept.items()})
    assert revealed["vars"]["spark_models"]["3.10"]["env"] == {"OWN": "{{ secret }}"}


@pytest.mark.parametrize("cluster", ["ours", ""], ids=["with decisions", "of an earlier release"])
def test_a_revoked_key_is_not_brought_back(desk, cluster):
    desk.nodes = node({name: key for name, key in KEYS.items() if name != "keys/laptop"}, cluster, ["keys/laptop"])
    assert json.loads(desk.gb10("restore", "--yes", "--json").stdout)["revoked"] == ["laptop"]
    assert (desk.restored["left"]["kinds"]["keys"], desk.restored["left"]["decisions"]) == ({}, None)
    assert "laptop" not in desk.hosts.read_text()


def test_a_revoked_key_is_named_as_the_inventory_names_it(desk):
    desk.nodes = node(KEYS | {"keys/ci_api_key": "the-builds-key"}, "")
    assert desk.gb10("backup", "--yes").exit_code == 0
    desk.nodes = node(KEYS | {"api_key": "a-newer-key"}, "")
    assert json.loads(desk.gb10("restore", "--yes", "--json").stdout)["revoked"] == ["main", "ci_api_key"]


def test_nor_by_an_older_backup_after_a_newer_one(desk):
    desk.nodes = node({}, revoked=["keys/laptop"])
    assert desk.gb10("restore", "--yes").exit_code == 0
    assert desk.restored["left"]["kinds"]["keys"].keys() == KEYS.keys() - {"keys/laptop"}


def test_a_wrong_password(desk):
    desk.password.write_text("open barley")
    desk.refuses("The vault password is wrong")


@pytest.mark.parametrize("length", [0, 10, 30, 50, 1000, -82, -65, -2])
def test_a_truncated_backup(desk, length):
    desk.file.write_bytes(desk.file.read_bytes()[:length])
    desk.refuses("is cut short")


def test_a_backup_from_a_later_format(desk):
    backup_file.write(desk.file, {"format": 2}, b"open sesame")
    desk.refuses("has format 2, and this gb10.cluster reads up to 1")


@pytest.mark.parametrize("text", [b"spark: {}", b"\x89PNG\r\n\xff\0", vault.encrypt(b"a: b", b"open sesame")])
def test_another_file(desk, text):
    desk.file.write_bytes(text)
    desk.refuses("not a file of `gb10 backup`")


def test_another_living_cluster(desk):
    desk.nodes = node({"api_key": "theirs", "engine_key": "their-inner"}, "theirs")
    desk.refuses("Another cluster lives on left, right")


def test_an_inventory_whose_other_files_would_overrule_the_backup(desk):
    desk.hosts.write_text(NEW_HOSTS)
    (desk.hosts.parent / "group_vars").mkdir()
    (desk.hosts.parent / "group_vars/spark.yml").write_text("spark_api_port: 9000")
    desk.refuses("spark_api_port is also set outside hosts.yml")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", " \n")])
def test_a_backup_that_an_editor_or_a_mail_has_saved_again_opens(desk, encoding, newline):
    desk.file.write_bytes(desk.file.read_text().replace("\n", newline).encode(encoding))
    assert desk.gb10("restore").exit_code == 0
