import json

from lab.handmade import FIRST


def test_each_node_holds_one_stage_of_the_model(lab, owner):
    assert "--pipeline-parallel-size=2" in owner.deployment("spark1")["units"]["vllm-serve"]["argv"]
    for node in lab.nodes:
        assert "RayWorker" in owner.sh(node, "ps -u gb10 -ww -o args")


def test_an_answer_crosses_the_cable(owner):
    def received(interface):
        return int(owner.sh("spark2", f"cat /sys/class/net/{interface}/statistics/rx_bytes"))

    before = received(FIRST)
    assert "Paris" in owner.ask(seconds=600)
    hidden_states = 30 * 576 * 2  # the prompt's tokens, the model's width, two bytes each
    assert received(FIRST) - before > hidden_states


def test_the_lan_gets_neither_ray_nor_the_model_without_a_key(lab):
    def curl(url):
        return lab.exec("lan", "curl", "-sm10", "-o/dev/null", "-w%{http_code}", url, check=False)

    assert curl("http://spark1:8000/v1/models").stdout == "401"
    refused = 7
    assert curl("http://spark1:6379").returncode == refused


def test_a_second_run_changes_nothing_and_the_cluster_serves(owner):
    before = owner.invocations()
    assert owner.play().changed == 0
    assert owner.invocations() == before
    assert [each["state"] for each in json.loads(owner.gb10("status", "--json").output)["replicas"]] == ["serving"]
