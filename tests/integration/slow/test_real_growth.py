import pytest

from lab.starts import REAL_PAIR


def argv(owner):
    return owner.deployment("spark1")["units"]["vllm-serve"]["argv"]


def a_trio_splits_it_by_tensor_after_one_run(lab, owner):
    lab.add()
    owner.play()
    assert {"--tensor-parallel-size=3", "--distributed-executor-backend=ray"} <= set(argv(owner))
    assert "Paris" in owner.ask(seconds=600)


def the_native_executor_answers_too(lab, owner):
    owner.set(spark_executor="native")
    owner.play()
    assert "--nnodes=3" in argv(owner)
    assert "Paris" in owner.ask(seconds=600)
    assert [node for node in lab.nodes if "raylet" in owner.sh(node, "ps -e -o comm")] == []


@pytest.mark.starts_from(REAL_PAIR)
def test_real_vllm_serves_a_trio_with_each_executor(lab, owner):
    a_trio_splits_it_by_tensor_after_one_run(lab, owner)
    the_native_executor_answers_too(lab, owner)
