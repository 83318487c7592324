def argv(owner):
    return owner.deployment("spark1")["units"]["vllm-serve"]["argv"]


def test_a_trio_splits_it_by_tensor_after_one_run(lab, owner):
    lab.add()
    owner.play()
    assert {"--tensor-parallel-size=3", "--distributed-executor-backend=ray"} <= set(argv(owner))
    assert "Paris" in owner.ask(seconds=600)


def test_the_native_executor_answers_too(lab, owner):
    owner.set(spark_executor="native")
    owner.play()
    assert "--nnodes=3" in argv(owner)
    assert "Paris" in owner.ask(seconds=600)
    assert [node for node in lab.nodes if "raylet" in owner.sh(node, "ps -e -o comm")] == []
