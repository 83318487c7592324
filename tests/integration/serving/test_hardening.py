"""The launcher's care for memory, and one run with awkward, vaulted settings and both safeguards on."""

import json
from pathlib import Path

import pytest

from lab.owner import eventually
from lab.page_cache import cached_pages

AWKWARD = "a\"b'c $(touch /tmp/ran) `touch /tmp/ran` $HOME %h # \\n\\ {{ 6*7 }} {% raw %}"
LINES = f"{AWKWARD}\nExecStartPre=/bin/touch /tmp/ran\n"
KEY = "\"'$(id)`id`%h#\\{{6*7}}-vaulted-key"
TOKEN = f"vaulted-token {LINES}"
CAP = 800
# earlyoom in a node would see the host's memory. It gets a file in its place, and no right to end anything.
MEMINFO = (
    "MemTotal: 120000000 kB\nMemAvailable: {} kB\nAnonPages: 100000000 kB\nSwapTotal: 9999 kB\nSwapFree: 9999 kB\n"
)
BLINDFOLD = "[Service]\nBindReadOnlyPaths=/run/meminfo:/proc/meminfo\nAmbientCapabilities=\nCapabilityBoundingSet=\n"
DROP_IN = "/run/systemd/system/gb10-earlyoom.service.d"


def unsafe(text):
    return f"!unsafe {json.dumps(text)}"


def process(owner, node, unit, part):
    pid = owner.sh(node, f"systemctl show --value --property=MainPID {unit}")
    read = f"import json; print(json.dumps(open('/proc/{pid}/{part}').read().split(chr(0))))"
    return json.loads(owner.lab.exec(node, "python3", "-c", read).stdout)


def request(lab, key, path="/v1/models"):
    options = f"header = {json.dumps(f'Authorization: Bearer {key}')}\n"
    done = lab.exec(
        "lan", "curl", "-s", "-K-", "-w\n%{http_code}", f"http://{lab.address('spark1')}:8000{path}", stdin=options
    )
    body, _, status = done.stdout.rpartition("\n")
    return status, body


class Change:
    def __init__(self, owner, folder):
        self.owner = owner
        self.old_key, self.old_token = (owner.sh("spark1", f"cat /etc/gb10/{n}") for n in ("api-key", "ray-token"))
        password, inline, vaulted = (folder / name for name in ("password", "inline.yml", "vaulted.yml"))
        password.write_text("open sesame\n")
        secret = ["--vault-password-file", str(password)]
        (folder / "key").write_text(KEY)
        owner.finish(owner.start("ansible-vault", "encrypt", *secret, str(folder / "key")))
        cipher = "".join(f"      {line}\n" for line in (folder / "key").read_text().splitlines())
        inline.write_text(
            f"spark:\n  vars:\n    spark_earlyoom: true\n    spark_gpu_clock_limit: {CAP}\n"
            f"    spark_vllm_args:\n      served-model-name: {unsafe(AWKWARD)}\n      response-role: {unsafe(LINES)}\n"
            f"    spark_api_key: !vault |\n{cipher}"
        )
        vaulted.write_text(f"spark_env:\n  PLAIN: {unsafe(LINES)}\n  MY_TOKEN: {unsafe(TOKEN)}\n")
        owner.finish(owner.start("ansible-vault", "encrypt", *secret, str(vaulted)))
        self.options = ["-i", str(inline), "-e", f"@{vaulted}", *secret]

    def make(self):
        for node in self.owner.lab.nodes:
            self.owner.lab.exec(node, "tee", "/run/meminfo", stdin=MEMINFO.format(20_000_000))
            self.owner.lab.exec(node, "sh", "-c", f"mkdir -p {DROP_IN}; cat >{DROP_IN}/lab.conf", stdin=BLINDFOLD)
        self.owner.sh("spark1", "touch /etc/gb10/ray-token.rotate")
        self.output = self.owner.play("site.yml", "-vvv", "--diff", *self.options).output

    def undo(self):
        with self.owner.trying(spark_api_key=self.old_key):
            self.owner.play("site.yml", "-e", "spark_confirm=yes")  # another inventory has revoked that key


@pytest.mark.leaves_as_found
def test_a_start_drops_the_models_files_from_the_page_cache(lab, owner, undo):
    """The real launcher, as the service's user, starts a program that reads nothing in place of a rank."""
    weights = owner.sh("spark2", f"ls {owner.deployment('spark2')['model']['path']}/*.safetensors").split()
    needs = {"addresses": [], "ray_head": None, "ray_nodes": []}
    spec = {"release": "none", "argv": ["/bin/true"], "env": {"HOME": "/run/gb10-cold"}, "needs": needs}
    undo(owner.sh, "spark2", "rm /run/cold.json")
    lab.exec(
        "spark2", "tee", "/run/cold.json", stdin=json.dumps(owner.deployment("spark2") | {"units": {"cold": spec}})
    )
    owner.sh("spark2", f"sync {' '.join(weights)} && cat {' '.join(weights)} >/dev/null")  # dirty pages would stay
    assert all(cached_pages(owner, "spark2", path) for path in weights)
    bind = "-pBindReadOnlyPaths=/run/cold.json:/etc/gb10/deployment.json"
    unit = ["--pipe", "--collect", "-pUser=gb10", "-pRuntimeDirectory=gb10-cold", bind]
    lab.exec("spark2", "systemd-run", *unit, "/opt/gb10/bin/gb10-node", "launch", "cold")
    assert {cached_pages(owner, "spark2", path) for path in weights} == {0}


@pytest.mark.leaves_as_found
def test_a_start_without_memory_names_the_holder_and_leaves_it_alone(lab, owner, undo):
    """The real launcher, with a deployment of its own and a file in place of the kernel's figures."""
    needs = {"addresses": [], "ray_head": None, "ray_nodes": [], "memory": 0.75}
    spec = {"release": "none", "argv": ["/bin/echo", "started"], "env": {"HOME": "/run/gb10-held"}, "needs": needs}
    undo(owner.sh, "spark2", "systemctl stop hog; rm -f /run/held.* /etc/nvidia-smi.json")
    owner.sh("spark2", "systemd-run --collect --unit=hog --property=User=owner sleep 300")
    pid = owner.sh("spark2", "systemctl show --value --property=MainPID hog")
    lab.exec("spark2", "tee", "/etc/nvidia-smi.json", stdin=json.dumps({"apps": [{"pid": pid, "used_memory": 61440}]}))
    document = owner.deployment("spark2") | {"start_timeout": 1, "units": {"held": spec}}
    lab.exec("spark2", "tee", "/run/held.json", stdin=json.dumps(document))

    def launch(available):
        lab.exec("spark2", "tee", "/run/held.mem", stdin=MEMINFO.format(available))
        files = "BindReadOnlyPaths=/run/held.json:/etc/gb10/deployment.json /run/held.mem:/proc/meminfo"
        unit = ["--pipe", "--collect", "-pUser=gb10", "-pRuntimeDirectory=gb10-held", f"-p{files}"]
        return lab.exec("spark2", "systemd-run", *unit, "/opt/gb10/bin/gb10-node", "launch", "held", check=False)

    refused = launch(58_000_000)
    assert (refused.returncode, "started" in refused.stdout) == (1, False)
    assert f"sleep (process {pid} of owner, hog.service, 60.0 GiB)" in refused.stderr
    assert "gpu-memory-utilization to 0.4 or less" in refused.stderr
    assert launch(110_000_000).stdout.endswith("started\n")
    assert owner.sh("spark2", "systemctl is-active hog") == "active"


@pytest.fixture
def change(owner, tmp_path):
    made = Change(owner, tmp_path)
    made.make()
    return made


def awkward_text_arrives_as_it_is_and_runs_nothing(lab, owner):
    for node, unit in (("spark1", "vllm-serve"), ("spark1", "ray-head"), ("spark2", "ray-worker")):
        assert {f"PLAIN={LINES}", f"MY_TOKEN={TOKEN}"} <= set(process(owner, node, unit, "environ"))
        assert owner.existing(node, "/tmp/ran") == []
    assert not Path("/tmp/ran").exists()
    assert f"--response-role={LINES}" in process(owner, "spark1", "vllm-serve", "cmdline")
    assert json.loads(request(lab, KEY)[1])["data"][0]["id"] == AWKWARD
    assert "Paris" in owner.ask()


def vaulted_and_rotated_keys_work_and_stay_secret(lab, owner, change):
    assert [request(lab, key)[0] for key in (KEY, change.old_key)] == ["200", "401"]
    [token] = {owner.sh(node, "cat /etc/gb10/ray-token") for node in lab.nodes}
    assert token != change.old_token
    seen = change.output + "".join(owner.sh(node, "journalctl --all; ps axww") for node in lab.nodes)
    assert [secret for secret in ("vaulted-key", "vaulted-token", token) if secret in seen] == []
    endpoint = json.loads(owner.gb10("endpoint", "--json", *change.options).output)
    assert (endpoint["api_key"], endpoint["model"]) == (KEY, AWKWARD)


def earlyoom_picks_the_engine_while_swap_is_free(lab, owner):
    assert owner.sh("spark2", "systemctl is-enabled gb10-earlyoom earlyoom").split() == ["enabled", "disabled"]
    assert owner.sh("spark2", "journalctl -q -t earlyoom -u earlyoom") == ""
    log = "journalctl -q -u gb10-earlyoom -o cat"
    assert "to process" not in owner.sh("spark2", log)
    # The file keeps its length and is not truncated, so earlyoom never reads half of it.
    lab.exec("spark2", "dd", "of=/run/meminfo", "conv=notrunc", stdin=MEMINFO.format(" 1800000"))
    victim = eventually(lambda: owner.sh("spark2", f"{log} | grep -m1 'SIGTERM to process'", ok=(0, 1)))
    lab.exec("spark2", "dd", "of=/run/meminfo", "conv=notrunc", stdin=MEMINFO.format(20_000_000))
    assert f" uid {owner.sh('spark2', 'id -u gb10')} " in victim


def the_clock_is_capped_and_turning_the_options_off_gives_everything_back(lab, owner, change):
    def state(node):
        clock = "nvidia-smi --query-gpu=clocks.sm --format=csv,noheader,nounits"
        return owner.sh(node, f"{clock}; systemctl is-enabled gb10-gpu-clock").split()

    assert [state(node) for node in lab.nodes] == [[str(CAP), "enabled"]] * len(lab.nodes)
    change.undo()
    for node in lab.nodes:
        assert owner.sh(node, "nvidia-smi --query-gpu=clocks.sm --format=csv,noheader,nounits") == "2411"
        left = "pgrep earlyoom; find /etc /usr/bin /var/lib/gb10 -name '*earlyoom*' -o -name '*gpu-clock*'"
        assert owner.sh(node, left) == ""
    assert request(lab, KEY)[0] == "401"
    assert "Paris" in owner.ask()


def test_awkward_settings_and_the_safeguards_come_and_go(lab, owner, change):
    awkward_text_arrives_as_it_is_and_runs_nothing(lab, owner)
    vaulted_and_rotated_keys_work_and_stay_secret(lab, owner, change)
    earlyoom_picks_the_engine_while_swap_is_free(lab, owner)
    the_clock_is_capped_and_turning_the_options_off_gives_everything_back(lab, owner, change)
