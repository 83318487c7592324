import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.kernels import inspect
from kernel_samples import sample, venv, wheel, with_isa

OPS = "vllm/_C.abi3.so"
GOOD = {
    OPS: sample("family"),
    "torch/lib/libtorch_cuda.so": sample("exact"),
    "vllm/_flashmla_C.abi3.so": sample("hopper"),
}


def kinds(report, key="problems"):
    assert report["ok"] == (not report["problems"])
    assert all(finding["message"] and finding["remedy"] for finding in report[key])
    return [finding["kind"] for finding in report[key]]


@pytest.mark.parametrize(
    ("name", "status", "sass", "ptx", "problems"),
    [
        ("exact", "exact", {"sm_120a": 1, "sm_121a": 1}, {}, []),
        ("family", "compatible", {"sm_90": 1, "sm_90a": 1, "sm_120": 1, "sm_120f": 1}, {}, []),
        ("jit", "jit", {"sm_80": 1}, {"compute_80": 1}, []),
        ("locked", "missing", {"sm_90": 1, "sm_120": 1, "sm_120a": 3}, {}, ["arch_locked"]),
        ("hopper", "missing", {"sm_90a": 1}, {}, ["no_kernels"]),
    ],
)
def test_a_file_a_venv_and_a_wheel_agree(tmp_path, name, status, sass, ptx, problems):
    files = {"ops/ops.so": sample(name)}
    for path in (venv(tmp_path / "v", files), wheel(tmp_path / "a.whl", files), next(tmp_path.rglob("ops.so"))):
        report = inspect([path])
        (library,) = report["libraries"]
        assert (library["status"], library["sass"], library["ptx"], kinds(report)) == (status, sass, ptx, problems)


@pytest.mark.parametrize(
    ("files", "problems", "warnings"),
    [
        ({}, [], []),
        ({OPS: sample("locked")}, ["arch_locked"], []),
        ({OPS: sample("hopper")}, ["no_kernels"], []),
        ({OPS: sample("family", cudart=12)}, ["cudart"], []),
        ({OPS: sample("family", cudart=12), "nvidia/lib/libcudart.so.12": sample("host")}, [], []),
        (
            {OPS: sample("family", cudart=12), "nvidia/lib/libcudart.so.12": sample("host", "x86_64")},
            ["cudart"],
            ["processor"],
        ),
        ({OPS: sample("family", cudart=14), "nvidia/lib/libcudart.so.14": sample("host")}, ["cudart"], []),
        ({OPS: sample("family", "x86_64")}, ["processor"], []),
        ({"yaml/_yaml.cpython-312-x86_64-linux-gnu.so": sample("host", "x86_64")}, ["processor"], []),
        ({"debugger/attach_amd64.so": sample("host", "x86_64")}, [], ["processor"]),
        ({"extra/cu12/libextra.so": sample("family", cudart=12)}, [], ["cudart"]),
        ({"extra/libextra.so": sample("locked")}, [], ["arch_locked"]),
        ({"extra/libc.so": b"/* GNU ld script */"}, [], []),
        ({"nvidia/lib/libcublas.so.13": sample("family")[:5000]}, ["unreadable"], []),
        ({OPS: sample("host"), "vllm/_flashmla_C.abi3.so": sample("host")}, [], ["cpu_vllm"]),
    ],
)
def test_only_what_matters_fails_a_release(tmp_path, files, problems, warnings):
    report = inspect([venv(tmp_path, GOOD | files)])
    assert (kinds(report), kinds(report, "warnings")) == (problems, warnings)


def test_features_are_named_from_plain_lz4_and_zstd_payloads(tmp_path):
    path = venv(tmp_path, {OPS: sample("locked")})
    assert inspect([path])["problems"][0]["affects"] == ["FP4", "FP8", "MoE"]
    assert inspect([path], capability="12.0")["ok"]


def test_ptx_that_is_newer_than_the_driver(tmp_path):
    path = venv(tmp_path, GOOD | {"vllm/other.so": with_isa(sample("jit"), 9, 2)})
    (problem,) = inspect([path])["problems"]
    assert (problem["kind"], problem["affects"]) == ("ptx_too_new", ["attention"])
    assert "CUDA 13.2" in problem["remedy"]
    assert inspect([path], driver_cuda="13.2")["ok"]
    assert inspect([venv(tmp_path / "a", {OPS: with_isa(sample("jit"), 9, 2)})], capability="8.6")["ok"]


def test_cpu_only_torch(tmp_path):
    files = {"torch/lib/libtorch_cpu.so": sample("host"), "torch/__init__.py": b""}
    root = venv(tmp_path / "v", files)
    for path in (root, next(root.rglob("torch")), next(root.rglob("site-packages")), wheel(tmp_path / "t.whl", files)):
        assert kinds(inspect([path])) == ["cpu_torch"]


def test_the_runtime_may_come_from_the_toolkit_or_another_wheel(tmp_path):
    old = wheel(tmp_path / "old.whl", {OPS: sample("family", cudart=12)})
    assert kinds(inspect([old])) == kinds(inspect([old], cuda_home=tmp_path)) == ["cudart"]
    assert inspect([old, wheel(tmp_path / "runtime.whl", {"nvidia/libcudart.so.12": sample("host")})])["ok"]
    (tmp_path / "lib64").mkdir()
    (tmp_path / "lib64/libcudart.so.12").touch()
    assert inspect([old], cuda_home=tmp_path)["ok"]


def test_a_wheel_may_carry_a_build_for_each_cuda_major(tmp_path):
    files = {f"ops/cu{major}/libops.so": sample("family", cudart=major) for major in (12, 13)}
    assert inspect([wheel(tmp_path / "a.whl", files)])["ok"]


def test_links_are_followed_once(tmp_path):
    root = venv(tmp_path / "v", GOOD)
    (tmp_path / "build").write_bytes(sample("hopper"))
    (root / "lib64").symlink_to("lib")
    (root / "up").symlink_to("..")
    (root / "lib/libnccl.so.2").symlink_to(tmp_path / "build")
    report = inspect([root])
    assert (report["scanned"], kinds(report)) == (4, ["no_kernels"])


def test_single_libraries_are_judged_together(tmp_path):
    assert inspect(list(venv(tmp_path, GOOD).rglob("*.so")))["ok"]
