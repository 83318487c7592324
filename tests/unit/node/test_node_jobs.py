import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import jobs, memory_limit, systemd
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths

SPEC = {"build": "a", "source": "to fetch"}


@pytest.fixture(autouse=True)
def units(monkeypatch, tmp_path):
    """The services that are alive, starting with one job."""
    alive = set()
    for name in ("JOBS", "STATUS", "LOGS"):
        (tmp_path / name).mkdir()
        monkeypatch.setattr(paths, name, tmp_path / name)
    monkeypatch.setattr(systemd, "is_alive", alive.__contains__)
    monkeypatch.setattr(systemd, "stop", alive.discard)
    monkeypatch.setattr(systemd, "spawn", lambda unit, *_: alive.add(unit))
    monkeypatch.setattr(memory_limit, "limit_staging", lambda: None)
    jobs.start("nccl", SPEC, {"secrets": ["hf_secret"]})
    return alive


def starts_anew(spec):
    return jobs.start("nccl", spec, {"secrets": ["hf_secret"]})


def test_a_running_job_is_kept_unless_its_inputs_change():
    assert not starts_anew(SPEC)
    assert starts_anew(SPEC | {"source": "other"})


def test_a_job_is_not_restarted_for_an_input_that_it_is_done_with():
    jobs.Job("nccl", SPEC, {}).narrow("build")
    assert not starts_anew(SPEC | {"source": "fetched"})
    assert starts_anew(SPEC | {"build": "b"})
    assert starts_anew({"build": "b", "source": "other"})


def test_a_failure_hides_secrets_and_is_not_inherited_while_its_service_ends():
    def fail(job):
        raise NodeError("hf_secret was refused")

    assert jobs.execute("nccl", fail) == 1
    assert not list(paths.JOBS.iterdir())
    with pytest.raises(NodeError, match=r"^\*+ was refused"):
        jobs.wait(["nccl"], 0)
    assert starts_anew(SPEC)


def test_a_job_that_vanished_has_failed(units):
    units.clear()
    with pytest.raises(NodeError, match="ended without a result"):
        jobs.wait(["nccl"], 0)
    assert starts_anew(SPEC)
