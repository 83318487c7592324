"""One node whose release is patched, and then gets the CUTLASS FP8 fallback."""

import difflib
import json
from pathlib import Path

import pytest

from lab.starts import Bare, Made

SITE = "/opt/gb10/current/venv/lib/python3*/site-packages"
NOTE = "/var/lib/gb10/fp8-probe.json"
CLASSES = ("CutlassFP8ScaledMMLinearKernel", "CutlassFp8BlockScaledMMKernel")
ENVS = (Path(__file__).parents[3] / "lab/engines/fake/packages/vllm/envs.py").read_text()


def diff(name, before, after):
    old = f"a/{name}" if before else "/dev/null"
    return "".join(difflib.unified_diff(before.splitlines(True), after.splitlines(True), old, f"b/{name}"))


def receipt(owner):
    return json.loads(owner.sh("spark1", "cat /opt/gb10/current/gb10-receipt.json"))


def patched(owner):
    """The patch gives the fake vLLM the two kernel classes and the variable that turns them off."""
    patch = owner.lab.folder / "kernels.diff"
    parts = [
        diff("tests/test_kernels.py", "", "pass\n"),
        diff(
            "vllm/envs.py", ENVS, ENVS.replace('    "VLLM_HOST_IP"', '    "VLLM_DISABLED_KERNELS",\n    "VLLM_HOST_IP"')
        ),
        diff("vllm/model_executor/cutlass.py", "", "".join(f"class {name}: ...\n" for name in CLASSES)),
    ]
    patch.write_text("".join(parts), newline="\r\n")
    owner.set(spark_patches=[str(patch)], spark_env={"VLLM_DISABLED_KERNELS": "Mine"})
    owner.play()


pytestmark = pytest.mark.starts_from(Made(Bare(1), patched))


@pytest.mark.leaves_as_found
def test_a_patched_release_serves(owner):
    assert "Paris" in owner.ask()
    assert owner.sh("spark1", f"setpriv --reuid=gb10 grep -c class {SITE}/vllm/model_executor/cutlass.py") == "2"
    amended = receipt(owner)["amended"]
    assert (amended["patches"][0]["left_out"], amended["fp8_fallback"]) == (["tests/test_kernels.py"], None)


def a_failed_probe_brings_the_fallback_at_the_next_run(owner):
    before = owner.invocations()
    owner.sh("spark1", f"echo '{json.dumps({'format': 1, 'releases': [receipt(owner)['id']]})}' > {NOTE}")
    assert "fallback is on for this release, since its CUTLASS FP8 product failed" in owner.play("site.yml").text
    assert owner.invocations() != before
    assert "Paris" in owner.ask()
    env = owner.sh("spark1", "tr '\\0' '\\n' < /proc/$(systemctl show -P MainPID vllm-serve)/environ | grep KERNELS")
    assert env == f"VLLM_DISABLED_KERNELS=Mine,{','.join(CLASSES)}"


def check_warns_sees_no_drift_and_tells_a_node_that_lacks_the_note(owner):
    owner.sh("spark1", f"rm {NOTE}")
    options = {"spark_check_files": True, "spark_skip_checks": [*(owner.get("spark_skip_checks") or ()), "gpu_probe"]}
    assert "fallback is on" in owner.play("check.yml", "-e", json.dumps(options)).text
    assert json.loads(owner.sh("spark1", f"cat {NOTE}"))["releases"] == [receipt(owner)["id"]]


def test_the_fallback_comes_and_is_reported(owner):
    a_failed_probe_brings_the_fallback_at_the_next_run(owner)
    check_warns_sees_no_drift_and_tells_a_node_that_lacks_the_note(owner)
