import json
from pathlib import Path

from lab.engines.fake.wheels import OPTIONS
from lab.engines.real import serve_options
from lab.layout import PORTS


def test_each_node_holds_one_stage_of_the_model(host, owner):
    assert "--pipeline-parallel-size=2" in owner.deployment("spark1")["units"]["vllm-serve"]["argv"]
    assert "RayWorker" in host.check_output("ps -u gb10 -ww -o args")


def test_an_answer_crosses_the_cable(owner):
    def received(interface):
        return int(owner.sh("spark2", f"cat /sys/class/net/{interface}/statistics/rx_bytes"))

    before = received(PORTS[1][0])
    assert "Paris" in owner.ask(seconds=600)
    hidden_states = 30 * 576 * 2  # the prompt's tokens, the model's width, two bytes each
    assert received(PORTS[1][0]) - before > hidden_states


def test_the_lan_gets_neither_ray_nor_the_model_without_a_key(lab):
    def curl(url):
        return lab.exec("lan", "curl", "-sm10", "-o/dev/null", "-w%{http_code}", url, check=False)

    assert curl("http://spark1:8000/v1/models").stdout == "401"
    refused = 7
    assert curl("http://spark1:6379").returncode == refused


def test_status_says_that_it_serves(owner):
    assert [each["state"] for each in json.loads(owner.gb10("status", "--json").output)["replicas"]] == ["serving"]


def test_the_fake_engine_takes_the_options_of_the_real_parser(lab, owner):
    """It runs as the server does, whose bytecode it can then use."""
    env = [f"{name}={value}" for name, value in owner.deployment("spark1")["units"]["vllm-serve"]["env"].items()]
    python = [
        "setpriv",
        "--reuid=gb10",
        "--regid=gb10",
        "--clear-groups",
        "/opt/gb10/current/venv/bin/python",
        "-B",
        "-",
    ]
    printed = lab.exec("spark1", "env", *env, *python, stdin=Path(serve_options.__file__).read_text()).stdout
    assert json.loads(OPTIONS.read_text()) == json.loads(printed.splitlines()[-1])
