def test_the_real_engine_answers_from_containers_on_both_nodes(owner):
    assert "Paris" in owner.ask(seconds=300)
    for node, name in (("spark1", "gb10-ray-head"), ("spark2", "gb10-ray-worker")):
        assert owner.deployment(node)["version"] == "0.32.0+cpu"
        assert "ray::RayWorker" in owner.sh(node, f"docker top {name} -o pid,args")


def test_stop_leaves_no_container_and_no_rank(owner, lab):
    owner.play("stop.yml")
    for node in lab.nodes:
        assert owner.sh(node, "docker ps --all --quiet; pgrep -u gb10 -f 'vllm|VLLM|ray'", check=False) == ""
