"""vLLM's and torch's own timers must not end a start that compiling has extended."""

import pytest
from clusters import inventory, make

BOTH = ["--cpu-distributed-timeout-seconds=15000", "--distributed-timeout-seconds=15000"]


def test_the_engines_timers_outlast_ours():
    env = make(inventory(spark_start_timeout=600)).first.nodes["spark2"].env
    assert env["VLLM_ENGINE_READY_TIMEOUT_S"] == "15000"
    assert env["VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS"] == env["RAY_CGRAPH_get_timeout"] == "2400"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, BOTH),
        ({"spark_executor": "native"}, BOTH),
        ({"count": 1}, []),
        ({"spark_vllm_version": "0.18.0"}, []),
        ({"spark_vllm_args": {"distributed-timeout-seconds": None}}, BOTH[:1]),
        ({"spark_vllm_args": {"distributed-timeout-seconds": 9}}, [BOTH[0], "--distributed-timeout-seconds=9"]),
    ],
)
def test_a_rank_waits_for_another_that_compiles(variables, expected):
    argv = make(inventory(spark_start_timeout=600, **variables)).first.nodes["spark1"].argv
    assert sorted(word for word in argv if "distributed-timeout" in word) == expected
