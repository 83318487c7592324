"""The CUTLASS FP8 fallback on the files of vLLM 0.18.0's and 0.34.0's wheels. verify-fallback.sh runs it."""

import ast
import sys
import tempfile
import zipfile
from pathlib import Path

from ansible_collections.gb10.cluster.plugins.module_utils._node import kernels
from ansible_collections.gb10.cluster.plugins.module_utils._node.drift import package_drift
from ansible_collections.gb10.cluster.plugins.module_utils._node.kernels.fallback import NOTE
from ansible_collections.gb10.cluster.plugins.module_utils._node.release import post_install
from ansible_collections.gb10.cluster.plugins.module_utils._node.release.fp8_fallback import (
    BLOCK,
    PLAIN,
    SWITCHES,
    VARIABLE,
)


def unpack(wheel, venv):
    site = venv / "lib/python3.12/site-packages"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


def stamps(site):
    files = (path for path in site.rglob("*") if path.is_file())
    return {str(path.relative_to(site)): (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def twice(site, setting, judge):
    """The result, and the files that the first time changed. The second has to change none."""
    wanted, before = {"diffs": [], "fp8_fallback": setting}, stamps(site)
    first, after = post_install.apply(site, wanted, judge()), stamps(site)
    assert (post_install.apply(site, wanted, judge()), stamps(site)) == (first, after)
    assert package_drift.inspect(site.parents[2], files=True)["differences"] == []
    return first["fp8_fallback"], {name for name in after if after[name] != before.get(name)}


def early(wheel, venv):
    site, auto = unpack(wheel, venv), {"diffs": [], "fp8_fallback": "auto"}
    assert post_install.apply(site, auto, kernels.inspect([site]))["fp8_fallback"] is None
    print("0.18.0 lacks its CUDA 12 runtime, so it is unsound and gets no fallback")
    (venv / "cuda/lib64").mkdir(parents=True)
    (venv / "cuda/lib64/libcudart.so.12").touch()

    def judge():
        return kernels.inspect([site], cuda_home=venv / "cuda")

    assert not judge()["ok"]
    done, changed = twice(site, "auto", judge)
    assert (done["reason"], done["disabled"]) == ("kernels", [PLAIN])
    assert changed == {SWITCHES, NOTE, "vllm-0.18.0.dist-info/RECORD"}
    module, names = ast.parse((site / SWITCHES).read_text()), {}
    module.body = [node for node in module.body if ast.unparse(node).lower().startswith(("def cutlass_", "cutlass_"))]
    exec(ast.unparse(module), names)
    assert names["cutlass_fp8_supported"]() is names["cutlass_block_fp8_supported"]() is False
    assert names["CUTLASS_FP8_SUPPORTED"] is names["CUTLASS_BLOCK_FP8_SUPPORTED"] is False
    report = judge()
    assert report["ok"]
    print("0.18.0 with that runtime's name in the toolkit:", report["warnings"][-1]["message"])
    return site, done


def late(wheel, venv):
    site = unpack(wheel, venv)
    assert (
        post_install.apply(site, {"diffs": [], "fp8_fallback": "auto"}, kernels.inspect([site]))["fp8_fallback"] is None
    )
    done, changed = twice(site, "yes", dict)
    assert (done["disabled"], changed) == ([PLAIN, BLOCK], {NOTE, "vllm-0.34.0.dist-info/RECORD"})
    print("0.34.0 needs no fallback, and takes it as the variable alone")
    return site, done


for check, wheel in zip((early, late), sys.argv[1:], strict=True):
    with tempfile.TemporaryDirectory() as scratch:
        site, done = check(wheel, Path(scratch))
        chooser = (site / "vllm/model_executor/kernels/linear/__init__.py").read_text()
        assert f"kernel.__name__ in envs.{VARIABLE}" in chooser
        assert all(f" {name}," in chooser for name in done["disabled"])
        print(f"  applied twice; {VARIABLE}={','.join(done['disabled'])}, and vLLM chooses among those names")
