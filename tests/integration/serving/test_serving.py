import gzip
import json

import pytest

from lab.owner import ROOT, eventually

TRICKY = """it's "100%" $HOME `id` %n \\ ; {"a": [1]}\nsecond line"""
PLANTED = "owners-own-value"
PUBLIC = """
journalctl --all; ps axww; cat /var/log/gb10/*.log /etc/gb10/deployment.json
echo searched-to-the-end >/tmp/planted
find /etc /run /var/*/gb10 /tmp -type f -perm -o=r -size -1024k \
    -exec grep -aho -e 'owners-own-valu[e]' -e '^searched-to-the-en[d]' {} +
"""


@pytest.mark.leaves_as_found
def test_after_a_reboot_it_serves_and_a_run_is_short_and_changes_nothing(lab, owner):
    """Each test's cluster has just booted."""
    before = owner.invocations()
    counting = {"ANSIBLE_CALLBACK_PLUGINS": f"{ROOT}/benchmarks/callbacks", "ANSIBLE_CALLBACKS_ENABLED": "remote_tasks"}
    told = owner.finish(owner.start("gb10", "up", "-i", str(lab.inventory), "-v", **counting)).output
    assert 0 < told.count("REMOTE TASK spark1") <= 30
    assert owner.sh("spark1", "cat /etc/gb10/api-key") not in told

    lab.mirror.offline()
    run = owner.play_with_defaults()
    lab.mirror.reset()
    assert (run.changed, len(run.output.splitlines()) <= 120) == (0, True), run.output
    assert "/v1/chat/completions" in run.text
    assert owner.invocations() == before


@pytest.mark.rare
@pytest.mark.leaves_as_found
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


def test_any_option_arrives_intact_and_secrets_stay_hidden(lab, owner, tmp_path):
    options = {"chat-template": TRICKY, "hf-overrides": {"note": TRICKY}, "enable_prefix_caching": "false"}
    env = {"PLAIN": TRICKY, "SHORT": "1", **{name: f"{PLANTED}-{name}" for name in ("PGPASSWORD", "DSN")}}
    downloads = owner.get("spark_download_env") | {"NGC_AUTHTOKEN": f"{PLANTED}-download"}
    owner.sh("spark2", "chmod 644 /etc/gb10/deployment.json")
    with owner.trying(
        spark_vllm_args=options, spark_env=env, spark_download_env=downloads, spark_api_key=f"{PLANTED}-key"
    ):
        before = owner.invocations(), owner.deployment("spark1")
        preview = owner.play("site.yml", "-vvv", "--check", "--diff")
        assert "--no-enable-prefix-caching" in preview.output
        assert '+    "PGPASSWORD": "********"' in preview.output
        assert (owner.invocations(), owner.deployment("spark1")) == before
        run = owner.play("site.yml", "-vvv", "--diff")
        assert "The API key changes, because spark_api_key" in run.text
        plan = owner.gb10("plan", "--json")
        owner.sh("spark2", f"echo 'cannot log in with {env['DSN']}' > /var/log/gb10/told.log")
        doctor = owner.play("doctor.yml", "-vvv", "-e", f"spark_doctor_bundle={tmp_path}/b.tar.gz", fails=None)
        owner.sh("spark2", "rm /var/log/gb10/told.log")
    process = "/proc/$(systemctl show --value -p MainPID vllm-serve)"
    argv = owner.sh("spark1", f"cat {process}/cmdline").split("\0")
    assert f"--chat-template={TRICKY}" in argv
    assert [json.loads(word.partition("=")[2]) for word in argv if word.startswith("--hf-")] == [{"note": TRICKY}]
    environment = owner.sh("spark1", f"cat {process}/environ").split("\0")
    assert {f"{name}={value}" for name, value in env.items()} <= set(environment)
    assert "Paris" in owner.ask()
    bundle = gzip.decompress((tmp_path / "b.tar.gz").read_bytes()).decode()
    assert "cannot log in with ********" in bundle
    seen = {"preview": preview.output, "run": run.output, "plan": plan.output, "doctor": doctor.output + bundle}
    seen |= {node: lab.exec(node, "sh", "-c", PUBLIC, check=False).stdout for node in lab.nodes}
    for node in lab.nodes:
        assert "Started gb10-watchdog.service" in seen[node]
        assert "searched-to-the-end" in seen[node].splitlines()
    for secret in (PLANTED, owner.sh("spark1", "cat /etc/gb10/ray-token")):
        assert [place for place, text in seen.items() if secret in text] == []
    assert owner.sh("spark2", "stat -c %a /etc/gb10/deployment.json") == "640"
