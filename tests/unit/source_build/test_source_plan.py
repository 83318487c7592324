import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, lock_files
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import offline_facts, plan

MAIN = {"ref": "main"}


def planned(**variables):
    cluster = loading.load({f"spark{n}": {"spark_node": n, **variables} for n in (1, 2)})
    return plan.make(cluster, offline_facts.facts(cluster), lock_files.read_locks(cluster), ["nccl", "release"])


def names(**variables):
    made = planned(**{"spark_vllm_source": MAIN, **variables})
    return made.first.release, made.nodes["spark1"].jobs["release"]["resolve"]["sources"][-1]["id"]


def test_only_the_head_builds():
    made = planned(spark_vllm_source=MAIN)
    head, other = (made.nodes[name].jobs["release"] for name in ("spark1", "spark2"))
    (source,) = head["resolve"]["sources"]
    assert source["env"]["TORCH_CUDA_ARCH_LIST"] == "12.1a"
    assert not any(line.startswith("vllm=") for line in head["resolve"]["requirements"])
    assert "resolve" not in other
    assert other["packages"]["from"]["node"] == "spark1"


def test_triton_alone_keeps_the_version_of_vllm():
    job = planned(spark_triton_source=MAIN).nodes["spark1"].jobs["release"]
    assert job["lock"] is None
    assert "vllm==0.34.0" in job["resolve"]["requirements"]


@pytest.mark.parametrize(
    ("edit", "release", "build"),
    [
        ({"spark_source_jobs": 2}, False, False),
        ({"spark_extra_packages": ["rich"]}, True, False),
        ({"spark_vllm_version": "0.33.0"}, True, False),
        ({"spark_triton_source": MAIN}, True, False),
        ({"spark_vllm_source": {"ref": "v1"}}, True, True),
        ({"spark_vllm_source": {**MAIN, "torch": "2.9.0+cu130"}}, True, True),
        ({"spark_vllm_source": {**MAIN, "env": {"NVCC_THREADS": 2}}}, True, True),
    ],
)
def test_what_makes_a_new_release_or_build(edit, release, build):
    assert [a != b for a, b in zip(names(), names(**edit), strict=True)] == [release, build]


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("vllm", {"repo": "/srv/vllm"}, "needs a ref"),
        ("vllm", {"ref": 1234567}, "in quotes"),
        ("vllm", {"ref": "--upload-pack=x"}, "a tag, a branch or a commit"),
        ("vllm", {"branch": "main"}, "has the key 'branch'"),
        ("triton", {**MAIN, "torch": "2.9.0"}, "has the key 'torch'"),
        ("vllm", {**MAIN, "repo": "https://me:hunter22@git.example/v"}, "without credentials"),
        ("vllm", {**MAIN, "env": {"MAX_JOBS": 20}}, "spark_source_jobs"),
        ("vllm", {**MAIN, "packages": "cmake"}, "a list"),
    ],
)
def test_bad_sources_are_refused(variable, value, reason):
    with pytest.raises(Refusal, match=reason) as refusal:
        planned(**{f"spark_{variable}_source": value})
    assert "hunter22" not in str(refusal.value)


def test_a_lock_or_another_torch_cannot_go_with_a_build(tmp_path):
    (tmp_path / "lock").write_text(f"vllm==0.34.0 --hash=sha256:{'0' * 64}\n")
    made = planned(spark_vllm_source=MAIN, spark_vllm_lock=str(tmp_path / "lock"), spark_package_overrides=["Torch==2"])
    failures = " ".join(finding.message for finding in made.findings if finding.status == "fail")
    assert "spark_vllm_lock are both set" in failures
    assert "spark_package_overrides names torch" in failures
