"""Two controllers share a cluster, and a backup brings it back on new Sparks."""

import json
import subprocess

import pytest

from lab.clients import team
from lab.clients.second_admin import Admin
from lab.clients.team import call, status_of
from lab.situations import released
from lab.starts import Bare

pytestmark = pytest.mark.starts_from(team.TEAM)
RESOLVED = "/var/lib/gb10/packages/*/resolved.txt"
PATCH = "--- /dev/null\n+++ b/vllm/handed_over.py\n@@ -0,0 +1 @@\n+BY = 'the first admin'\n"
RECIPE = "model: lab/tiny-coder\ncommand: vllm serve {model} --max-model-len 256\n"


def version(owner, model):
    return json.loads(call(owner, f"/version?model={model}")[1])["version"]


def serving(owner):
    return [name for name in ("chat", "embed", "rerank") if status_of(owner, name) == 200]


def test_two_admins_take_turns_and_neither_undoes_the_other(owner, tmp_path):
    team.publish(owner)
    owner.play()  # the first run after a boot makes folders in /run
    second = Admin(owner, tmp_path / "second")
    assert "kept-on-the-nodes" in second.text()
    assert second.changes() == 0
    second.gb10("use", "chat", "rerank", "--yes")
    assert (owner.play().changed, serving(owner)) == (0, ["chat", "rerank"])

    team.edit(owner, "rerank", vllm_version="0.32.0")
    owner.set(spark_api_keys=team.KEYS | {"guest": {}})
    owner.gb10("up")
    refused = second.gb10("up", fails=True).text
    assert "which this inventory lacks: " in refused
    assert ("vllm_version of rerank" in refused, "the key guest" in refused, version(owner, "rerank")) == (
        True,
        True,
        "0.32.0",
    )

    second.gb10("rollback", "rerank")
    assert "brings back a change that was rolled back for rerank" in owner.gb10("up", fails=True).text
    second = Admin(owner, tmp_path / "again", nodes=["spark2"])
    assert "spark1 was not given" in second.said
    assert (second.changes(), version(owner, "rerank")) == (0, "0.31.0")
    team.edit(owner, "rerank", vllm_version=None)

    assert "That takes down chat, rerank. " in second.gb10("lend", "spark2", "--yes").text + " "
    assert "spark2 is lent" in owner.gb10("up").text
    assert (serving(owner), owner.processes("spark2", "-u gb10 -f vllm")) == ([], [])
    owner.gb10("reclaim", "spark2")
    assert (second.changes(), serving(owner)) == (0, ["chat", "rerank"])


def wipe(lab, owner):
    owner.gb10("uninstall", "--yes", "-e", "spark_keep_models=false")
    assert [path for node in lab.nodes for path in owner.existing(node, "/etc/gb10", "/var/lib/gb10")] == []


def identity(owner):
    """Return the keys, the release, its lock and the commit of the weights."""
    deployed = json.loads(owner.sh("spark1", "cat /etc/gb10/deployment*.json"))
    lock = owner.sh("spark1", "grep -v '^#' /opt/gb10/current*/requirements.txt")
    return team.key(owner), team.key(owner, "indexer"), deployed["release"], lock, deployed["model"]["commit"]


def test_a_backup_brings_the_same_keys_and_release_back_on_wiped_nodes(lab, owner, tmp_path):
    team.publish(owner)
    owner.gb10("use", "chat", "rerank", "--yes")
    (password := tmp_path / "password").write_text("open sesame")
    file, vault = str(tmp_path / "sparks.backup"), f"--vault-password-file={password}"
    owner.sh("spark1", f"echo '# from the backup' >> $(ls {RESOLVED})")
    before, laptop = identity(owner), f"Authorization: Bearer {team.key(owner, 'laptop')}"
    assert status_of(owner, "chat", laptop) == 200
    owner.gb10("backup", file, vault)

    owner.set(spark_api_keys={name: key for name, key in team.KEYS.items() if name != "laptop"})
    owner.play()
    assert "Revoked since the backup, and not restored: laptop." in owner.gb10("restore", file, vault).text
    assert (owner.play().changed, status_of(owner, "chat", laptop)) == (0, 401)

    wipe(lab, owner)
    lab.mirror.clear_log()
    new = Admin(owner, tmp_path / "new")
    assert "add --yes" in new.gb10("restore", file, vault, fails=True).text
    new.gb10("restore", file, vault, "--yes")
    new.gb10("up")
    assert (identity(owner), serving(owner), status_of(owner, "chat", laptop)) == (before, ["chat", "rerank"], 200)
    assert "laptop,chat,2," in new.gb10("usage", "--csv").output
    assert lab.mirror.requests("/resolve/")
    assert lab.mirror.requests("/revision/main") == []
    assert owner.sh("spark1", f"cat {RESOLVED}").endswith("# from the backup")
    assert new.changes() == 0
    assert owner.existing("spark1", "/var/lib/gb10/restored.json") == []


@pytest.mark.rare
def test_recipes_patches_and_secrets_are_handed_over_and_another_cluster_is_not_overwritten(lab, owner, tmp_path):
    team.publish(owner)
    (tmp_path / "fix.diff").write_text(PATCH)
    (tmp_path / "coder.yaml").write_text(RECIPE)
    models = {
        "chat": team.MODELS["chat"] | {"env": {"OWN": "a-secret-value"}},
        "coder": {"recipe": str(tmp_path / "coder.yaml")},
    }
    owner.set(spark_models=models, spark_serve=["chat"], spark_patches=[str(tmp_path / "fix.diff")])
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=spark1 -out {tmp_path}/crt -keyout {tmp_path}/key"
    subprocess.run(request.split(), check=True, capture_output=True)
    owner.set(spark_tls_certificate=str(tmp_path / "crt"), spark_tls_key=str(tmp_path / "key"))
    owner.set(spark_api_keys={"own": {"key": "a-secret-key"}})
    owner.play("site.yml", "-e", "spark_confirm=yes")
    assert owner.sh("spark2", "grep -rl 'PRIVATE KEY' /var/lib/gb10/*.json /etc/gb10", ok=(1,)) == ""
    (password := tmp_path / "password").write_text("open sesame")
    vault = f"--vault-password-file={password}"
    for admin, options in (
        (Admin(owner, tmp_path / "plain"), []),
        (Admin(owner, tmp_path / "vault", "--secrets", vault), [vault]),
    ):
        assert [each for each in ("a-secret", "PRIVATE KEY", team.key(owner)) if each in admin.text()] == []
        assert (PATCH in admin.text(), RECIPE in admin.text(), "$ANSIBLE_VAULT" in admin.text()) == (
            True,
            True,
            bool(options),
        )
        assert admin.changes(*options) == 0

    owner.gb10("backup", file := str(tmp_path / "sparks.backup"), vault)
    wipe(lab, owner)
    owner.play()
    key = team.key(owner)
    refused = owner.gb10("restore", file, vault, "--yes", fails=True)
    assert (refused.status, "Another cluster lives on spark1, spark2" in refused.text) == (2, True)
    assert (team.key(owner), owner.existing("spark1", "/var/lib/gb10/restored.json")) == (key, [])


@pytest.mark.rare
@pytest.mark.starts_from(Bare())
def test_a_cluster_of_the_last_release_revokes_a_key_with_a_node_off_and_takes_serving_txt_over(lab, owner, tmp_path):
    team.publish(owner)
    owner.set(spark_model=None, spark_models=team.MODELS, spark_serve=["chat", "embed"], spark_api_keys=team.KEYS)
    team.edit(owner, "chat", nodes=["spark1"])
    (file := lab.inventory / "serving.txt").write_text("format: 1\nserve: [chat, rerank]\ninstead_of: [chat, embed]\n")
    owner.play(f"{tmp_path}/site.yml", **released.unpack(tmp_path, released.LAST_OF_0_1_0))
    laptop = f"Authorization: Bearer {team.key(owner, 'laptop')}"
    assert "has no record of its settings" in Admin(owner, tmp_path / "early").said
    lab.poweroff("spark2")
    owner.set(spark_api_keys={name: key for name, key in team.KEYS.items() if name != "laptop"})
    assert owner.gb10("up", fails=True).status == 3
    assert (status_of(owner, "chat", laptop), status_of(owner, "chat"), file.exists()) == (401, 200, False)
    lab.poweron("spark2")
    owner.play()
    assert (serving(owner), Admin(owner, tmp_path / "later").changes()) == (["chat", "rerank"], 0)
