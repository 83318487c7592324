import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node import credentials, paths, store
from ansible_collections.gb10.cluster.plugins.module_utils._node.errors import NodeError
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import private, settings

NAMES = ("api_key", "engine_key", "ray_token")


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Hand out the secrets on a head whose /etc/gb10 is `tmp_path`, beside a peer that has the old ones."""
    monkeypatch.setattr(
        credentials, "_FILES", {name: tmp_path / path.name for name, path in credentials._FILES.items()}
    )
    monkeypatch.setattr(paths, "SECRET_ENV", tmp_path / "env.json")
    monkeypatch.setattr(paths, "NEXT_SECRET_ENV", tmp_path / "next.json")
    monkeypatch.setattr(credentials, "write_bytes", lambda path, data, mode, group: store.write_bytes(path, data, mode))
    old = dict.fromkeys(NAMES, "old")
    credentials.write({**old, "env": {}}, False)

    def hand_out(running=(), fresh="new", check_mode=False):
        head = {"present": credentials.read(), "fresh": dict.fromkeys(NAMES, fresh), "rotate": credentials.to_rotate()}
        cluster = settings.load({f"spark{n}": {"spark_node": n} for n in (1, 2)})
        credentials.write(private.credentials(cluster, [head, {"present": old, "running": running}]), check_mode)
        return {name: value for name, value in credentials.read().items() if name in NAMES and value != "old"}

    return hand_out


@pytest.mark.parametrize(
    ("name", "running"), [("api_key", ["vllm-serve"]), ("ray_token", ["vllm-serve"]), ("engine_key", [])]
)
def test_a_request_changes_that_secret_once(run, tmp_path, name, running):
    (tmp_path / f"{name.replace('_', '-')}.rotate").touch()
    assert run(running, check_mode=True) == {}
    assert run(running) == {name: "new"}
    assert run(running, fresh="newer") == {name: "new"}


def test_the_engine_key_does_not_change_under_a_running_replica(run, tmp_path):
    for name in ("engine-key", "api-key"):
        (tmp_path / f"{name}.rotate").touch()
    with pytest.raises(NodeError, match=r"Run stop\.yml"):
        run(["vllm-serve"])
    assert credentials.read()["api_key"] == "old"
    assert run() == {"api_key": "new", "engine_key": "new"}
