"""check.yml on a healthy cluster, a drifted one and one with a node down."""

import json

import pytest

SITE = "/opt/gb10/current/venv/lib/python3.13/site-packages"
DRIFT = f"""
set -e; uv=$(ls /var/lib/gb10/packages/*/uv | head -1)
$uv pip install -q --no-cache --no-deps -p /opt/gb10/current/venv --index-url $0/simple vllm==0.32.0 lab-extra
echo '# a quick fix' >> {SITE}/ray/cli.py
ip link set enP2p1s0f1np1 mtu 1500
"""


def check(owner, *options, fails):
    return json.loads(owner.gb10("check", "--json", *options, fails=fails).output)


def with_status(report, status):
    return [finding for finding in report["findings"] if finding["status"] == status]


@pytest.mark.leaves_as_found
def test_the_public_modules_read_the_release(lab, owner):
    def call(module, arguments):
        command = ["spark2", "-i", str(lab.inventory), "--become", "--check", "-m", f"gb10.cluster.{module}"]
        output = owner.finish(owner.start("ansible", *command, "-a", arguments)).output
        assert "spark2 | SUCCESS" in output
        return output

    assert "libtorch_cuda.so" in call("cuda_kernel_info", "paths=/opt/gb10/current/venv")
    assert "0.31.0" in call("package_drift_info", "")


@pytest.mark.leaves_as_found
def test_drift_is_named_and_site_heals_it(lab, owner):
    lab.exec("spark2", "sh", "-c", DRIFT, lab.mirror.url)
    owner.sh("spark1", "systemctl stop gb10-gateway")
    before = owner.invocations()
    report = check(owner, "--files", fails=True)
    assert owner.invocations() == before
    failed = with_status(report, "fail")
    named = " ".join(finding["message"] for finding in failed if finding["node"] == "spark2")
    for words in ("0.32.0", "lab-extra", "ray/cli.py", "enP2p1s0f1np1 has MTU 1500"):
        assert words in named
    assert "Not running: gb10-gateway." in [finding["message"] for finding in failed if finding["node"] == "spark1"]
    assert all(finding["remedy"] for finding in failed)
    assert not [finding for finding in failed if finding["check"] == "drift" and finding["node"] == "spark1"]

    owner.play()
    assert "Paris" in owner.ask()
    report = check(owner, "--files", "--bandwidth", fails=False)
    assert report["drift"] == []
    assert {"kernels", "drift", "fabric", "serving"} <= {finding["check"] for finding in with_status(report, "ok")}
    assert "Gb/s" in json.dumps([finding for finding in report["findings"] if finding["check"] == "bandwidth"])


@pytest.mark.rare
def test_a_node_that_is_down_is_unknown_and_a_probe_without_a_gpu_fails(lab, owner):
    lab.poweroff("spark1", hard=True)
    owner.sh("spark2", "systemctl stop ray-worker")
    with owner.trying(spark_skip_checks=["platform", "memory"]):
        report = check(owner, fails=True)
    assert [finding["node"] for finding in with_status(report, "unknown") if finding["check"] == "reach"] == ["spark1"]
    assert "spark1" not in [finding["node"] for finding in with_status(report, "ok")]
    assert "torch sees no GPU" in json.dumps(with_status(report, "fail"))
