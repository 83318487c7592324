import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.release import source_build_tree as trees

NARROW, WIDE = "10.0f;11.0f", "10.0f;11.0f;12.0f"


def block(variable, archs, flag):
    return (
        f'if(CUDA_13)\n  cuda_archs_loose_intersection({variable} "{archs}" "${{CUDA_ARCHS}}")\nelse()\n'
        f'  cuda_archs_loose_intersection({variable} "10.0a" "${{CUDA_ARCHS}}")\nendif()\n'
        f'list(APPEND VLLM_GPU_FLAGS "-DENABLE_{flag}=1")\n'
    )


def cmake(dense, fp4, grouped):
    return (
        block("SCALED_MM_ARCHS", "12.0f", "SCALED_MM_SM120")
        + block("SCALED_MM_ARCHS", dense, "SCALED_MM_SM100")
        + block("FP4_ARCHS", "12.0f", "NVFP4_SM120")
        + block("FP4_ARCHS", fp4, "CUTLASS_MOE_SM100")
        + block("SCALED_MM_ARCHS", grouped, "CUTLASS_MOE_SM100")
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (cmake(NARROW, WIDE, NARROW), cmake(WIDE, WIDE, WIDE)),
        (cmake(WIDE, WIDE, NARROW), cmake(WIDE, WIDE, WIDE)),
        (cmake(WIDE, WIDE, WIDE), cmake(WIDE, WIDE, WIDE)),
        (cmake(NARROW, NARROW, NARROW), cmake(NARROW, NARROW, NARROW)),
    ],
    ids=["both lists", "0.11.1", "already edited", "0.11.2"],
)
def test_the_cmake_edit_is_made_only_where_sm100_kernels_are_unguarded(tmp_path, before, after):
    (tmp_path / "CMakeLists.txt").write_text(before)
    assert trees.mend_cmake(tmp_path) == (before != after)
    assert (tmp_path / "CMakeLists.txt").read_text() == after


@pytest.mark.parametrize(
    ("wanted", "torch", "vision"),
    [
        (None, "torch==2.9.0", "torchvision==0.24.0"),
        ("2.9.0+cu130", "torch==2.9.0+cu130", "torchvision==0.24.0"),
        ("2.10.0", "torch==2.10.0", "torchvision"),
    ],
)
def test_what_goes_with_torch_is_kept(tmp_path, wanted, torch, vision):
    (tmp_path / "requirements").mkdir()
    lines = ["-r common.txt", "# torch", "numba==1", "torch==2.9.0", "torchvision==0.24.0 # x", "ops==1  # for PyTorch"]
    (tmp_path / "requirements/cuda.txt").write_text("\r\n".join(lines))
    assert trees.torch_requirements(tmp_path, wanted) == (torch, [vision, "ops==1"])


def test_an_older_triton_is_built_one_level_down(tmp_path):
    with pytest.raises(NodeError, match=r"no setup\.py"):
        trees.project(tmp_path)
    (tmp_path / "python").mkdir()
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "python/setup.py").touch()
    (tmp_path / "python/pyproject.toml").write_text('[build-system]\nrequires = ["cmake<4", "torch == 2"]')
    assert trees.project(tmp_path) == tmp_path / "python"
    assert trees.build_requirements(tmp_path) == ["cmake<4"]
