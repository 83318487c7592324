"""Faults of builds, downloads and the first start."""

import json

import pytest

from lab.engines.fake.model import write_model
from lab.owner import eventually
from lab.starts import Bare

MODELS = "/var/lib/gb10/models"
REPOSITORY = "/home/owner/nccl"
# A repository of the login's own, whose build counts its starts and then waits for a sign.
MAKE_REPOSITORY = f"""
set -e; rm -rf {REPOSITORY}; mkdir {REPOSITORY}; cd {REPOSITORY}
curl --silent --fail $0/files/nccl-tiny.tar.gz | tar --extract --gzip --strip-components=1
sed -i 's|sleep .*|echo started >> /run/builds; until test -e /run/finish-build; do sleep 0.2; done|' Makefile
git init --quiet; git add .; git -c user.name=owner -c user.email=owner@example.com commit --quiet -m NCCL
git tag patched; chown -R owner: .
"""
# The call is held meanwhile, since a connection that breaks between two calls is opened again without a word.
BREAK_SSH_DURING_A_CALL = """
set -e; call='^/bin/sh -c sudo '
timeout 60 sh -c 'until pkill -STOP --full "$0"; do sleep 0.1; done' "$call"
pkill -KILL --parent $(pgrep -d, --parent $(systemctl show --value -p MainPID ssh))
pkill -KILL --full "$call" || test $? = 1
"""


@pytest.fixture
def token(gated):
    return (gated / ".token").read_text()


def downloaded(owner):
    return int(
        owner.sh("spark1", f"mkdir -p {MODELS}; find {MODELS} -path '*/lab--gated-*/large.model' -printf %s") or 0
    )


def builds(owner):
    return [owner.sh(node, "touch /run/builds; cat /run/builds") for node in owner.lab.nodes]


def a_failed_build_shows_the_end_of_its_log(owner):
    with owner.trying(spark_nccl_make_args={"BUILD_FAIL": 1}):
        text = owner.play(fails=True).text
    assert "The NCCL build failed; all of its output is in /var/log/gb10/nccl.log" in text
    assert 'identifier "ncclUndeclaredChannel" is undefined' in text


def an_nccl_older_than_torchs_pin_is_refused(lab, owner):
    with owner.trying(spark_nccl_archive=f"{lab.mirror.url}/files/nccl-tiny-old.tar.gz"):
        text = owner.play(fails=True).text
    assert "NCCL 2.27.3 is older than 2.29.7" in text
    assert [owner.sh(node, "ls /opt/gb10/releases") for node in lab.nodes] == ["", ""]


def use_a_slow_build_and_a_gated_model(lab, owner, token):
    lab.exec("spark1", "sh", "-c", MAKE_REPOSITORY, lab.mirror.url)
    owner.set(spark_nccl_archive=None, spark_nccl_repo=REPOSITORY, spark_nccl_ref="patched")
    owner.set(spark_model="lab/gated", spark_hf_token=token)


def a_disk_that_fills_during_the_download(lab, owner, token, background):
    owner.sh("spark1", f"mkdir -p {MODELS} && mount -t tmpfs -o size=48m,mode=755 small {MODELS}")
    lab.mirror.throttle("large.model", rate=20_000, endless=True)  # most of the file is left when the disk fills
    run = background("-vvv", "--diff")
    run.until("model: downloading")
    owner.sh("spark1", f"cat /dev/zero > {MODELS}/.filler", ok=[1])
    lab.mirror.reset()
    text = run.failure()
    owner.sh("spark1", f"rm {MODELS}/.filler")
    assert f"The disk is full while writing {MODELS}/lab--gated-" in text
    assert token not in text


def work_outlives_ssh_and_the_controller(lab, owner, token, background):
    before = downloaded(owner)
    lab.mirror.throttle("large.model", rate=200_000, endless=True)
    run = background()
    run.until("nccl: building")
    for node in lab.nodes:
        owner.sh(node, BREAK_SSH_DURING_A_CALL)
        run.until(f"{node}: connection lost; the work goes on")
    eventually(lambda: downloaded(owner) > before and all(builds(owner)))
    assert run.process.poll() is None
    assert token not in owner.sh("spark1", "ps -eww -o args")
    run.kill()
    owner.sh("spark1", "systemctl kill --signal=KILL gb10-job-model")
    for node in lab.nodes:
        assert owner.sh(node, "systemctl is-active gb10-job-nccl") == "active"


def the_next_run_finishes_that_work_and_a_crash_ends_the_wait(lab, owner, gated, background):
    note = owner.sh("spark1", f"find {MODELS} -name .large.model.gb10-ranges -exec cat {{}} +")
    missing = sorted(end - first for first, end in json.loads(note)["missing"])
    assert 0 < sum(missing) < (gated / "large.model").stat().st_size
    lab.mirror.reset()
    # A run that waited for its time-out would never end.
    with owner.trying(spark_env={"FAKE_VLLM_FAULT": "crash"}, spark_start_timeout=86400):
        run = background()
        run.until("nccl: building")
        for node in lab.nodes:
            owner.sh(node, "touch /run/finish-build")
        text = run.failure()
    assert "vllm-serve ended before it was ready" in text
    assert "CUDA error: no kernel image is available" in text
    assert builds(owner) == ["started", "started"]
    last = sorted(lab.mirror.requests("large.model"), key=lambda request: request.time)[-len(missing) :]
    assert sorted((request.status, request.bytes) for request in last) == [(206, size) for size in missing]


def the_cluster_serves_in_the_end_and_keeps_no_token(lab, owner, token):
    assert token not in owner.play().output
    assert "Paris" in owner.ask()
    commit = owner.sh("spark1", f"runuser -u owner -- git -C {REPOSITORY} rev-parse patched")
    places = "/etc /run /tmp /root /home /var/log /var/tmp /var/lib/gb10 /var/cache/gb10 /opt/gb10"
    for node in lab.nodes:
        assert commit in owner.sh(node, "cat /opt/gb10/nccl/patched-*/gb10-receipt.json")
        assert token not in owner.sh(node, "journalctl --all --output=cat")
        lab.exec(node, "tee", "/var/tmp/planted", stdin=token)  # shows that the search works
        found = lab.exec(node, "grep", "-rlsF", "-D", "skip", "-f", "-", *places.split(), stdin=token, check=False)
        assert found.stdout.split() == ["/var/tmp/planted"]


@pytest.mark.starts_from(Bare())
def test_staging_outlives_the_controller_and_the_next_run_finishes_it(lab, owner, background, token):
    use_a_slow_build_and_a_gated_model(lab, owner, token)
    work_outlives_ssh_and_the_controller(lab, owner, token, background)
    lab.mirror.reset()
    for node in lab.nodes:
        owner.sh(node, "touch /run/finish-build")
    the_cluster_serves_in_the_end_and_keeps_no_token(lab, owner, token)
    assert builds(owner) == ["started", "started"]


@pytest.mark.rare
@pytest.mark.starts_from(Bare())
def test_each_run_recovers_from_the_last_fault_and_meets_the_next(lab, owner, background, gated, token):
    use_a_slow_build_and_a_gated_model(lab, owner, token)
    a_disk_that_fills_during_the_download(lab, owner, token, background)
    work_outlives_ssh_and_the_controller(lab, owner, token, background)
    the_next_run_finishes_that_work_and_a_crash_ends_the_wait(lab, owner, gated, background)
    the_cluster_serves_in_the_end_and_keeps_no_token(lab, owner, token)


@pytest.mark.rare
@pytest.mark.starts_from(Bare())
def test_an_nccl_that_fails_to_build_or_is_too_old_is_refused(lab, owner):
    a_failed_build_shows_the_end_of_its_log(owner)
    an_nccl_older_than_torchs_pin_is_refused(lab, owner)


@pytest.mark.rare
def test_downloads_wait_for_a_rate_limit_and_for_the_network(lab, owner, background):
    folder = lab.mirror.hub / "lab/twice"
    folder.mkdir(parents=True)
    write_model(folder)
    (folder / "consolidated.safetensors").write_bytes(b"the set that config-format rules out")
    (folder / "own.model").write_bytes(b"The other files are linked from the model that serves." * 100)
    owner.set(spark_model="lab/twice", spark_vllm_args={"config-format": "hf"}, spark_vllm_version="0.32.0")
    lab.mirror.limit("^/api/models/lab/twice", 8)
    lab.mirror.throttle(r"own\.model$|/vllm-.*\.whl$", rate=1)
    run = background()
    run.until("as it asks (HTTP status 429)")
    run.until("release: downloading wheels")
    lab.mirror.offline()
    run.until("for up to 15 minutes")
    eventually(lambda: "waiting for" in owner.sh("spark1", "cat /var/log/gb10/release.log"), 180)
    assert "waiting for" in owner.sh("spark1", "cat /var/log/gb10/model.log")
    lab.mirror.reset()
    run.success()
    assert "Paris" in owner.ask()
    assert [request.status for request in lab.mirror.requests("^/api/models/lab/twice")] == [429, 200]
    assert lab.mirror.requests("consolidated") == []
