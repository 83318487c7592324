import json
import subprocess
from pathlib import Path

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.api_routes import FOR_NAMED_KEYS
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import templates

ONE_MODEL = {"backends": ["replicas"], "model_routes": FOR_NAMED_KEYS, "floats": False, "dashboard": False}
ONE_MODEL |= {"port": 1234, "metrics_port": 8874, "ipv6": True}
CONFIGS = {tls: templates.render("gateway", "haproxy.cfg", tls=tls, **ONE_MODEL) for tls in (False, True)}
SCENES = f"CONFIGS = {CONFIGS!r}\n" + "".join(
    Path(__file__).with_name(name).read_text() for name in ("route_cases.py", "websocket_echo.py", "gateway_scenes.py")
)
ROLE_ALONE = [{"hosts": "spark", "become": True, "gather_facts": False, "roles": ["gb10.cluster.gateway"]}]
KEY = "\"it's#$HOME%s,\\n-key"


@pytest.mark.leaves_as_found
@pytest.mark.parametrize(
    "scene",
    [
        "only_health_is_open",
        "a_broken_body_is_a_400_in_json",
        "oversized_headers_are_a_400_in_json",
        "nothing_ready_is_a_503_if_nobody_may_wait",
        "requests_go_to_the_least_busy_and_run_once",
        "a_client_that_leaves_ends_its_request_and_upgrades_pass",
        "a_hold_reaches_across_reloads_and_restarts",
        "rolling_both_replicas_loses_no_request",
        "a_named_key_has_only_the_routes_that_use_a_model",
        "a_new_port_and_key_cut_no_stream_and_a_bad_change_is_refused",
    ],
)
def test_on_the_head(lab, scene):
    done = lab.exec("spark1", "python3", "-", scene, stdin=SCENES, check=False, timeout=180)
    assert done.returncode == 0, done.stderr


@pytest.mark.leaves_as_found
def test_a_role_refuses_the_free_strategy_before_any_change(owner, tmp_path):
    (tmp_path / "gateway.yml").write_text(json.dumps(ROLE_ALONE))
    run = owner.play(str(tmp_path / "gateway.yml"), "-e", "spark_api_port=8124", fails=True, ANSIBLE_STRATEGY="free")
    assert "This play has the strategy free" in run.text
    assert (run.changed, owner.port()) == (0, 8000)


def test_tls_and_a_new_key_restart_no_engine_and_stay_secret(lab, owner, tmp_path):
    playbook, certificate, key = (tmp_path / name for name in ("gateway.yml", "tls.crt", "tls.key"))
    playbook.write_text(json.dumps(ROLE_ALONE))
    name, address = "llm.example", lab.address("spark1")
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=spark1 -addext subjectAltName=DNS:{name}".split()
    subprocess.run(["openssl", *request, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    before, old_key = owner.invocations(), owner.sh("spark1", "cat /etc/gb10/api-key")
    tls = {"spark_tls_certificate": str(certificate), "spark_tls_key": key.read_text()}

    def status(url, api_key):
        options = f"cacert = /tmp/gateway.crt\nheader = {json.dumps(f'Authorization: Bearer {api_key}')}\n"
        curl = ["curl", "-s", "-K-", "-o/dev/null", "-w%{http_code}", f"{url}/models"]
        return lab.exec("spark2", *curl, "--resolve", f"{name}:8000:{address}", stdin=options, check=False).stdout

    lab.exec("spark2", "tee", "/tmp/gateway.crt", stdin=certificate.read_text())
    try:
        with owner.trying(spark_api_key=KEY, **tls):
            run = owner.play("site.yml", "-vvv", "--diff")
        assert f"is serving at https://{name}:8000/v1" in run.text
        assert f"The certificate's name {name} has to lead clients to {address}." in run.text
        # The inventory has lost the certificate again, so these commands can know it only from the gateway.
        (url,) = {json.loads(owner.gb10(command, "--json").output)["url"] for command in ("endpoint", "status")}
        assert url == f"https://{name}:8000/v1"
        plain = url.replace("https", "http")
        assert [status(url, KEY), status(url, old_key), status(plain, KEY)] == ["200", "401", "000"]
    finally:
        with owner.trying(spark_api_key=old_key):
            owner.play(str(playbook), "-e", "spark_confirm=yes")
        lab.exec("spark2", "rm", "/tmp/gateway.crt")
    seen = run.output + owner.sh("spark1", "journalctl --all; ps axww")
    assert [secret for secret in ("HOME%s", *key.read_text().splitlines()[1:-2]) if secret in seen] == []
    assert owner.sh("spark1", "find /etc/gb10/gateway -name '*.pem'") == ""
    assert owner.invocations() == before
    assert "Paris" in owner.ask()
