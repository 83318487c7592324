"""Updates that change CUDA or Python, after which a group needs new releases before it serves."""

import pytest

from lab.clients import team, traffic
from lab.clients.floating import ADDRESS
from lab.situations.updates import OTHER_PYTHON
from lab.starts import PAIR, Made, installing


def releases(owner):
    return [owner.deployment(node)["release"] for node in owner.lab.nodes]


def an_edit_is_not_rolled_out_on_the_side(owner):
    running = owner.invocations()
    with owner.trying(spark_vllm_version="0.32.0"):
        assert "Roll the edit out with site.yml first" in owner.play("update.yml", fails=True).text
    assert owner.invocations() == running


def a_disk_without_room_for_the_build_stops_nothing(owner):
    running, folder = owner.invocations(), "/opt/gb10/nccl"
    owner.sh("spark2", f"cp -a {folder} /run/nccl && mount -t tmpfs -o size=64m small {folder}")
    owner.sh("spark2", f"cp -a /run/nccl/. {folder}")
    text = owner.play("update.yml", fails=True).text
    assert "built again. Nothing was updated, because: - spark2: The disk at /opt/gb10/nccl has" in text
    assert owner.invocations() == running
    owner.sh("spark2", f"umount {folder}")


def a_build_that_fails_keeps_clients_away(owner):
    owner.sh("spark2", "mv /usr/bin/make /usr/bin/make.away")
    text = owner.gb10("update", "--yes", fails=True).text
    assert "spark2: The release for the new Python or CUDA was not built." in text
    assert "may be out of service" in text
    assert owner.ask() == ""
    owner.sh("spark2", "mv /usr/bin/make.away /usr/bin/make")


def a_release_that_is_too_slow_gets_no_requests(owner, old):
    slow = "mkdir -p /etc/systemd/system/vllm-serve.service.d && cd /etc/systemd/system/vllm-serve.service.d"
    owner.sh("spark1", f"{slow} && printf '[Service]\\nEnvironment=FAKE_VLLM_TOKEN_SECONDS=0.15\\n' > slow.conf")
    assert "The model is too slow" in owner.gb10("update", "--yes", fails=True).text
    assert (owner.ask(), old in releases(owner)) == ("", False)
    owner.sh("spark1", f"{slow} && rm slow.conf")


def a_run_is_killed_while_it_builds(owner, background):
    run = background(playbook="update.yml")
    run.until("Start building NCCL and installing")
    run.kill()
    assert owner.ask() == ""


def test_a_new_cuda_is_built_for_before_clients_return(owner, archive):
    old = releases(owner)
    archive.cuda("580.126.11")
    assert "Speed:" in owner.gb10("update", "--yes").text
    assert ("Paris" in owner.ask(), {*old} & {*releases(owner)}) == (True, set())
    assert owner.play().changed == 0


@pytest.mark.rare
def test_clients_stay_away_until_the_new_release_is_good(owner, archive, background):
    old = releases(owner)[0]
    archive.cuda("580.126.11")
    an_edit_is_not_rolled_out_on_the_side(owner)
    a_disk_without_room_for_the_build_stops_nothing(owner)
    a_build_that_fails_keeps_clients_away(owner)
    a_run_is_killed_while_it_builds(owner, background)
    a_release_that_is_too_slow_gets_no_requests(owner, old)
    owner.set(spark_vllm_version="0.32.0")  # now an edit is the owner's mend
    assert "Speed:" in owner.gb10("update", "--yes").text
    assert ("Paris" in owner.ask(), owner.versions()) == (True, {"0.32.0"})


def one_replica_serves_while_the_other_has_no_release(owner, old):
    text = owner.play("update.yml", "-e", f"spark_package_index={owner.lab.mirror.url}/nothing", fails=True).text
    assert "spark2: The release for the new Python or CUDA was not built." in text
    assert "Left as they were: spark1" in text
    assert f"the node now has {OTHER_PYTHON}. Run `gb10 update` first" in owner.gb10("start", fails=True).text
    assert releases(owner) == old


@pytest.mark.rare
@pytest.mark.starts_from(Made(PAIR, installing(spark_nodes_per_replica=1, spark_api_address=ADDRESS)))
def test_a_new_python_rolls_over_two_replicas_without_a_lost_request(owner, archive):
    old = releases(owner)
    archive.python("580.126.11")
    with traffic.steady(owner, clients=2) as requests:
        one_replica_serves_while_the_other_has_no_release(owner, old)
        owner.gb10("update", "--yes")
    assert (len(requests) > 20, [request for request in requests if request["error"]]) == (True, [])
    (new,) = {*releases(owner)}
    for node in owner.lab.nodes:
        assert owner.sh(node, f"ls /opt/gb10/releases/{new}/venv/lib") == f"python{OTHER_PYTHON}"
    assert owner.play().changed == 0
    assert "its release was built for Python" in owner.gb10("rollback", "--yes", fails=True).text
    assert ["Paris" in owner.ask(node) for node in owner.lab.nodes] == [True, True]


@pytest.mark.rare
@pytest.mark.starts_from(team.TEAM)
def test_several_models_start_on_their_old_release_or_get_the_new_one(owner, archive):
    old = releases(owner)
    archive.cuda("580.126.11")
    a_build_that_fails_keeps_clients_away(owner)
    owner.gb10("start")
    assert (releases(owner), team.status_of(owner, "embed")) == (old, 200)
    archive.driver("580.126.12")
    owner.gb10("update", "--yes")
    assert not {*old} & {*releases(owner)}
    assert [team.status_of(owner, name) for name in ("chat", "embed", "coder")] == [200, 200, 503]
    running = owner.invocations()
    owner.play()
    assert owner.invocations() == running
