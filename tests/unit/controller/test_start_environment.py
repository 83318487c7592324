import pytest
from clusters import CONFIG, GIB, facts_of, inventory, make


def env(cluster, facts=None):
    return make(cluster, facts).first.nodes["spark1"].env


@pytest.mark.parametrize(
    ("nodes", "weights", "options", "jobs"),
    [
        (1, 18, {"gpu-memory-utilization": 0.5}, 10),
        (1, 18, {"gpu-memory-utilization": 0.7}, 5),
        (1, 66, {}, 3),
        (1, 66, {"gpu-memory-utilization": 0.8}, 1),
        (1, 66, {"gpu-memory-utilization": 0.95}, 1),
        (1, 66, {"gpu-memory-utilization": 0.6}, 4),
        (2, 66, {"gpu-memory-utilization": 0.6}, 8),
        (1, 18, {"gpu-memory-utilization": 0.2, "kv-cache-memory-bytes": "76G"}, 2),
    ],
)
def test_compile_jobs_fit_beside_the_weights_and_beside_the_cache(nodes, weights, options, jobs):
    cluster = inventory(nodes, spark_vllm_args=options)
    assert env(cluster, facts_of(cluster, weights=weights * GIB))["MAX_JOBS"] == str(jobs)


def test_compile_jobs_follow_the_size_of_the_machine_and_no_passing_reading():
    cluster = inventory(spark_vllm_args={"gpu-memory-utilization": 0.5})

    def deployment(total, available):
        facts = facts_of(cluster)
        facts["spark1"]["host"].update(memory_total=int(total * GIB), memory_available=available * GIB)
        return make(cluster, facts).first.nodes["spark1"].deployment

    assert deployment(121.6, 115) == deployment(121.6, 9) == deployment(119.6, 115)
    assert [deployment(total, 50)["units"]["vllm-serve"]["env"]["MAX_JOBS"] for total in (121.6, 58)] == ["12", "5"]


def test_the_owner_sets_the_jobs_and_allows_downloads():
    found = env(inventory(spark_env={"MAX_JOBS": 7, "FLASHINFER_NO_DOWNLOAD": None}))
    assert (found["MAX_JOBS"], "FLASHINFER_NO_DOWNLOAD" in found) == ("********", False)


@pytest.mark.parametrize(
    ("variables", "nvcc", "claimed"),
    [
        ({}, "13.0", True),
        ({}, None, False),
        ({"spark_runtime": "container", "spark_image": "me/vllm:1"}, "13.0", False),
    ],
)
def test_kernels_are_never_downloaded_and_are_claimed_only_where_every_rank_can_compile(variables, nvcc, claimed):
    cluster = inventory(**variables)
    facts = facts_of(cluster)
    facts["spark2"]["host"]["nvcc"] = nvcc
    found = env(cluster, facts)
    assert found["FLASHINFER_NO_DOWNLOAD"] == "1"
    assert found["FLASHINFER_CUBINS_REPOSITORY"].startswith("offline:")
    assert ("VLLM_HAS_FLASHINFER_CUBIN" in found) == claimed


@pytest.mark.parametrize(("given", "warned"), [({}, True), ({"TIKTOKEN_ENCODINGS_BASE": "/srv/words"}, False)])
def test_a_model_that_would_download_its_vocabulary_is_warned_of(given, warned):
    cluster = inventory(spark_env=given)
    made = make(cluster, facts_of(cluster, config=CONFIG | {"model_type": "gpt_oss"}))
    assert any("vocabulary" in str(finding) for finding in made.findings) == warned
