import json

from lab.owner import eventually

TRICKY = """it's "100%" $HOME `id` %n \\ ; {"a": [1]}\nsecond line"""
SECRETS = {"key": "owners-api-key-123", "env": "owners-telemetry-token-456"}


def test_the_endpoint_answers_only_with_its_key(lab, owner):
    endpoint = json.loads(owner.gb10("endpoint", "--json").output)
    assert endpoint["url"] == f"http://{lab.address('spark1')}:8000/v1"
    assert endpoint["model"] == "lab/tiny-chat"
    status = ["curl", "-s", "-o/dev/null", "-w%{http_code}", f"{endpoint['url']}/models"]
    assert lab.exec("lan", *status).stdout == "401"
    assert lab.exec("lan", *status, "-H@-", stdin=f"Authorization: Bearer {endpoint['api_key']}").stdout == "200"
    assert "Paris" in owner.ask()


def test_it_comes_back_after_a_reboot_and_then_a_run_changes_nothing(lab, owner):
    lab.mirror.offline()
    try:
        lab.reboot("spark1", "spark2")
        assert "Paris" in eventually(owner.ask, 120)
        before = owner.invocations()
        run = owner.play()
    finally:
        lab.mirror.reset()
    assert run.changed == 0
    assert owner.invocations() == before
    assert "/v1/chat/completions" in run.text


def test_any_option_arrives_intact_and_secrets_stay_hidden(lab, owner):
    options = {"chat-template": TRICKY, "hf-overrides": {"note": TRICKY}, "enable_prefix_caching": "false"}
    env = {"PLAIN": TRICKY, "TELEMETRY_TOKEN": SECRETS["env"]}
    with owner.trying(spark_vllm_args=options, spark_env=env, spark_api_key=SECRETS["key"]):
        before = owner.invocations(), owner.deployment("spark1")
        preview = owner.play("site.yml", "--check", "--diff")
        assert "--no-enable-prefix-caching" in preview.output
        assert (owner.invocations(), owner.deployment("spark1")) == before
        run = owner.play("site.yml", "-vvv", "--diff")
    process = "/proc/$(systemctl show --value -p MainPID vllm-serve)"
    argv = owner.sh("spark1", f"cat {process}/cmdline").split("\0")
    assert f"--chat-template={TRICKY}" in argv
    assert [json.loads(word.partition("=")[2]) for word in argv if word.startswith("--hf-")] == [{"note": TRICKY}]
    environment = owner.sh("spark1", f"cat {process}/environ").split("\0")
    assert {f"PLAIN={TRICKY}", f"TELEMETRY_TOKEN={SECRETS['env']}"} <= set(environment)
    assert "Paris" in owner.ask()
    public = "journalctl --all; ps axww; find /etc/gb10/deployment.json /var/log/gb10 -type f -exec cat {} +"
    seen = preview.output + run.output + "".join(owner.sh(node, public) for node in lab.nodes)
    for secret in (*SECRETS.values(), owner.sh("spark1", "cat /etc/gb10/ray-token")):
        assert secret not in seen
