"""On the real engine: a node is lent and then off, a second admin takes over, and a backup returns to wiped nodes."""

import json

import pytest

from lab.clients import team
from lab.clients.second_admin import Admin
from lab.clients.team import call, status_of
from lab.engines.real import MODEL
from lab.starts import Bare


def statuses(owner, header=None):
    return [status_of(owner, name, header) for name in ("chat", "spare")]


def length(owner):
    return next(each for each in json.loads(call(owner, "/v1/models")[1])["data"] if each["id"] == "chat")[
        "max_model_len"
    ]


@pytest.mark.starts_from(Bare(engine="real"))
def test_the_cluster_remembers(lab, owner, tmp_path):
    models = {"chat": {"model": MODEL, "nodes": ["spark1"]}, "spare": {"model": MODEL, "nodes": ["spark2"]}}
    owner.set(spark_model=None, spark_models=models, spark_api_keys={"laptop": {}, "phone": {}})
    owner.play()
    second = Admin(owner, tmp_path / "second")
    assert second.changes() == 0

    second.gb10("lend", "spark2", "--yes")
    owner.play()
    assert (statuses(owner), owner.processes("spark2", "-u gb10 -f vllm")) == ([200, 503], [])
    owner.gb10("reclaim", "spark2")
    assert statuses(owner) == [200, 200]

    lab.poweroff("spark2", hard=True)
    laptop = f"Authorization: Bearer {team.key(owner, 'laptop')}"
    owner.set(spark_api_keys={"phone": {}})
    team.edit(owner, "chat", args={"max-model-len": 384})
    assert owner.gb10("up", fails=True).status == 3
    assert (statuses(owner, laptop), length(owner)) == ([401, 401], 384)
    lab.poweron("spark2")
    second = Admin(owner, tmp_path / "later")
    second.gb10("use", "chat", "--yes")

    (password := tmp_path / "password").write_text("open sesame")
    backup = [str(tmp_path / "sparks.backup"), f"--vault-password-file={password}"]
    owner.gb10("backup", *backup)
    phone, release = (
        f"Authorization: Bearer {team.key(owner, 'phone')}",
        owner.sh("spark1", "readlink /opt/gb10/current-chat"),
    )
    owner.gb10("uninstall", "--yes", "-e", "spark_keep_models=false")
    owner.gb10("restore", *backup)
    owner.play()
    assert (statuses(owner, phone), statuses(owner, laptop)) == ([200, 503], [401, 401])
    assert owner.sh("spark1", "readlink /opt/gb10/current-chat") == release
