"""An inventory is read whole or refused, and one that is right works in every form that Ansible reads."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from gb10 import inventory
from gb10.errors import BadInput
from gb10.options import Target

ROOT = Path(__file__).parents[3]
HOSTS = "spark:\n  hosts:\n    a: {spark_node: 1}\n    b:\n      spark_node: 2\n"
PAIR = HOSTS + "  vars:\n    spark_model: x/y\n"
INI = "[spark]\na spark_node=1\nb spark_node=2\n[spark:vars]\nspark_model=x/y\n"
MODEL = "spark_model: x/y\n"
LISTED = {"spark": {"hosts": ["a", "b"], "vars": {"spark_model": "x/y"}}}
LISTED["_meta"] = {"hostvars": {"a": {"spark_node": 1}, "b": {"spark_node": 2}}}
TOML = '[spark.hosts]\na = {spark_node = 1}\nb = {spark_node = 2}\n[spark.vars]\nspark_model = "x/y"\n'


def write(folder, files):
    for name, text in ({"hosts.yml": files} if isinstance(files, str) else files).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
    return folder


def load(folder, files, *extra):
    return inventory.load(Target((str(write(folder, files)),), extra, False, False, False, (), ()))


def refusal(folder, files, *extra):
    with pytest.raises(BadInput) as raised:
        load(folder, files, *extra)
    return raised.value.message


def run(folder, program, *arguments, **env):
    """Run with 2 GiB of address space, and without the checkout's ansible.cfg unless it is named."""
    return subprocess.run(
        [Path(sys.executable).with_name(program), *arguments],
        cwd=folder,
        env=os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")} | env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
    )


def aliases(indent="", merge=False):
    level = "{{<<: [{}]}}" if merge else "[{}]"
    lines = [f"n{n}: &n{n} " + level.format(", ".join([f"*n{n - 1}"] * 8)) for n in range(1, 12)]
    return "".join(f"{indent}{line}\n" for line in ["n0: &n0 {k: v}", *lines])


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (HOSTS + "    c: 192.0.2.3\n", "hosts.yml gives the host 'c' in line 6"),
        (HOSTS + "vars:\n  " + MODEL, "'vars' in line 6 where a group belongs"),
        (HOSTS + "    vars:\n      " + MODEL, "'vars' in line 6 among the hosts"),
        (HOSTS + "      vars:\n        " + MODEL, "'spark_model' in line 7 inside 'vars' in line 6"),
        (HOSTS + "  vars:\n  " + MODEL, "'spark_model' in line 7 directly under the group 'spark'"),
        (HOSTS + "  var:\n    " + MODEL, "'var' in line 6 directly under"),
        (HOSTS + MODEL, "'spark_model' in line 6 where a group belongs"),
        (HOSTS + "    spark_env: {A: b}\n", "'spark_env' in line 6 among the hosts"),
        (HOSTS + "  c: {spark_node: 3}\n", "'c' in line 6 directly under"),
        (HOSTS + "  c:\n", "'c' in line 6 directly under"),
        (HOSTS + "c: {spark_node: 3}\n", "'spark_node' in line 6 directly under the group 'c'"),
        (HOSTS + "      c: {spark_node: 3}\n", "inside 'c' in line 6"),
        (PAIR + "    c: {spark_node: 3}\n", "inside 'c' in line 8"),
        (HOSTS + "    b: {spark_node: 3}\n", "'b' in line 6 and also in line 4"),
        (PAIR + "  vars: {spark_api_port: 9000}\n", "'vars' in line 8 and also in line 6"),
        (HOSTS + "    3: {spark_node: 3}\n", "'3' in line 6, which YAML does not read as text"),
        (HOSTS + "    c[4:3]:\n", "range in line 6 that holds no host"),
        (HOSTS + "    c: {ansible_host:there, spark_node: 3}\n", "'ansible_host' in line 6 without a colon and a"),
        (HOSTS + "  vars:\n    spark_model:x/y\n", "no mapping under 'vars' in line 6"),
        (HOSTS + "  vars:\n    - " + MODEL, "no mapping under 'vars' in line 6"),
        (HOSTS + "  vars:\n    \xa0" + MODEL, "no-break space in line 7"),
        (HOSTS + "  vars:\n\t" + MODEL, "tab in line 7"),
        (PAIR + "    spark_env:\n      A: b\n      spark_api_port: 9000\n", "in line 10 inside 'spark_env'"),
        (PAIR + "    spark_env:\n    NCCL_DEBUG: INFO\n", "'NCCL_DEBUG' in line 9 beside spark_env"),
        (PAIR + "    spark_vllm_args:\n      seed: 1\n    max_model_len: 9\n", "line 10 beside spark_vllm_args"),
        (HOSTS + "sparks:\n  vars:\n    " + MODEL, "hosts.yml sets spark_model in line 8 for the group 'sparks'"),
        (PAIR + "sparks:\n  hosts:\n    c: {spark_node: 3}\n", "sets spark_node in line 10 for the host 'c'"),
        (PAIR + "all:\n  hosts:\n    c: {spark_node: 3}\n", "sets spark_node in line 10 for the host 'c'"),
        ({"a.yml": PAIR, "b.yml": "spark:\n  hosts: [\n"}, "b.yml is not valid YAML in line 3"),
        ({"a.yml": PAIR, "b.YML": PAIR}, "b.YML ends in .YML"),
        ({"a.yml": PAIR, "b.yml": "plugin: nonesuch\n"}, "b.yml was not read to its end"),
        ({"a.yml": PAIR, "more.sh": "#!/bin/sh\nexit 1\n"}, "more.sh is a program"),
        ({"a.yml": HOSTS, "vars.yml": MODEL}, "vars.yml has 'spark_model' in line 1 where a group belongs"),
        ({"a.yml": HOSTS, "group_var/spark.yml": MODEL}, "group_var/spark.yml has 'spark_model' in line 1"),
        ({"a.yml": HOSTS, "group_vars": MODEL}, "group_vars is not a folder"),
        ({"a.yml": HOSTS, "group_vars/sparks.yml": MODEL}, "sparks.yml sets spark_model in line 1, and is not read"),
        ({"a.yml": HOSTS, "group_vars/spark.yml.txt": MODEL}, "spark.yml.txt sets spark_model in line 1"),
        ({"a.yml": HOSTS, "group_vars/spark.yml": MODEL, "group_vars/spark/x.yml": ""}, "only the first of"),
        ({"a.yml": HOSTS, "group_vars/spark.yml": "vars:\n  " + MODEL}, "spark.yml has 'spark_model' in line 2"),
        ({"a.yml": HOSTS, "group_vars/all.yml": "spark_model=x/y\n"}, "all.yml has no mapping in line 1"),
        ({"a.yml": HOSTS, "host_vars/a.yml": MODEL + MODEL}, "a.yml has 'spark_model' in line 2 and also"),
        ({"a.yml": PAIR + "c:\n", "host_vars/c.yml": "spark_node: 3\n"}, "'c' is not a host in the group 'spark'"),
        (PAIR + "    spark-api-port: 9000\n", "'spark-api-port' in line 8, which has no effect. Write spark_api_port"),
        (f"```yaml\n{PAIR}```\n", "line 1 is a Markdown code fence"),
        ({"hosts": INI + "sprak_image=x\n"}, "Write spark_image"),
        ({"hosts": INI + "spark_image=x  # tried\n"}, "comment in line 6"),
        ({"hosts": INI + "c spark_node=3\n"}, "hosts has something other than name=value in line 6"),
        ({"hosts": INI + "spark_api_port: 9000\n"}, "other than name=value in line 6"),
        ({"hosts": INI + "spark_model=x/z\n"}, "spark_model of 'spark' in line 6 and also in line 5"),
        ({"hosts": INI.replace("b spark", "a spark")}, "spark_node of 'a' in line 3 and also in line 2"),
        ({"hosts": INI.replace("b spark_node=2", "b 192.0.2.2")}, "other than name=value in line 3"),
        ({"hosts": INI.replace("=2", "='2")}, "quote in line 3"),
        ({"hosts": INI.replace("[spark:vars]\n", "")}, "start of line 4"),
        ({"hosts": INI.replace(":vars", ":var")}, "heading in line 4"),
        ({"hosts": INI.replace("spark:vars", "sparks:vars")}, "'sparks' in line 4, and has no section"),
        ({"hosts": "c spark_node=3\n" + INI}, "sets spark_node in line 1 for the host 'c'"),
        ({"hosts.toml": TOML.replace(".vars", ".var")}, "'var' in line 4 directly under"),
    ],
)
def test_a_slip_is_refused_with_its_file_and_line(tmp_path, files, words):
    assert words in refusal(tmp_path, files).splitlines()[0]


@pytest.mark.parametrize(
    "files",
    [
        "all:\n  vars: {spark_model: x/y}\n  children:\n    spark:\n      children:\n"
        "        one: {hosts: {a: {spark_node: 1}}}\n"
        "        two:\ntwo:\n  hosts: b\n  vars: {spark_node: 2}\n",
        "x-shared: &shared {spark_model: x/z, ansible_user: me}\n" + HOSTS + "  vars:\n    <<: *shared\n    " + MODEL,
        ".parts:\n  shared: &shared {spark_model: x/y}\n" + HOSTS + "  vars: *shared\n",
        HOSTS + "  vars:\n    mine: {spark_model: x/y}\n    spark_model: '{{ mine.spark_model }}'\n",
        HOSTS + "  vars:\n    spark_model: !unsafe x/y\n    motd: 'no\xa0break'\n",
        HOSTS + "  vars:\n    spark_model: \"{{ lookup('ansible.builtin.env', 'NONESUCH') or 'x/y' }}\"\n",
        "spark:\n  hosts:\n    '[a:b]': {spark_node: \"{{ 1 + (inventory_hostname == 'b') }}\"}\n  vars:\n    " + MODEL,
        PAIR + "spare:\n  hosts:\n    c: {spark_node: 3}\n",
        {"hosts.yml": PAIR + "spare:\n  hosts:\n    c:\n", "host_vars/c.yml": "spark_node: 3\n"},
        PAIR + "hadoop:\n  hosts:\n    spark_1:\n    web[001:300]:\n  vars: {spark_home: /opt}\nempty:\n",
        {"hosts.yml": INI},
        {"hosts": PAIR},
        "# ours\r" + PAIR.replace("\n", "\r"),
        {"hosts": INI + "spark_api_port=9000  # ours\n[v6]\n[2001:db8::1]:22\n"},
        {"hosts.ini": "; ours\n" + INI + "[web]\nw[1:3]:2222 x='a b' # c\n[every:children]\nweb\n[all:vars]\ny = 1\n"},
        {"hosts.toml": TOML + '[every]\nchildren = ["spark"]\n'},
        {
            "hosts.json": json.dumps(
                {"spark": {"hosts": LISTED["_meta"]["hostvars"], "vars": {"spark_model": "x/y", "z": "\U0001f600"}}},
                indent="\t",
            )
        },
        {"list.sh": f"#!/bin/sh\necho '{json.dumps(LISTED)}'\n"},
        {
            "a.yml": PAIR.replace("spark:", "gpu:") + "    spark_api_port: 9000\n",
            "b.yml": "plugin: ansible.builtin.constructed\ngroups: {spark: 'true'}\n",
        },
        {
            "hosts.yml": HOSTS,
            "group_vars/spark/main.yml": MODEL,
            "group_vars/spark.yml.bak": MODEL,
            "group_vars/all.yml": "---\n",
        },
        {"hosts.yml": PAIR, "host_vars/gone.yml": "spark_node: 3\n", "group_vars/web.yml": "a: 1\na: 2\n"},
        {
            "hosts.yml": PAIR,
            "recipes/r.yaml": "model: a/b\ndefaults: {port: 1}\n",
            "vllm.lock": "vllm==1 \\\n --hash=x\n",
            "own.yml": "- hosts: spark\n  vars: {spark_model: a/b}\n",
        },
    ],
)
def test_an_inventory_that_is_right_works(tmp_path, files):
    settings = load(tmp_path, files)
    assert (settings.names, settings.models[0].model) == (["a", "b"], "x/y")


def test_a_vault_is_read_and_judged_like_any_file(tmp_path):
    def sealed(text):
        return VaultLib().encrypt(text, VaultSecret(b"open")).decode()

    def plan(text):
        key = "    spark_api_key: !vault |\n" + "".join(f"      {line}\n" for line in sealed("key").splitlines())
        write(tmp_path, {"i/hosts.yml": PAIR + key, "i/group_vars/spark.yml": sealed(text), "password": "open"})
        return run(tmp_path, "gb10", "plan", "-i", "i", "--vault-password-file", "password")

    assert "--served-model-name=3.10" in plan("spark_vllm_args: {served-model-name: 3.10}\n").stdout
    assert "spark.yml has 'spark_model' in line 2 and also" in plan(MODEL + MODEL).stdout


def test_the_current_folders_group_vars_count_no_more_than_in_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"group_vars/spark.yml": "spark_model: not/used\n"}))
    assert load(tmp_path / "i", PAIR).models[0].model == "x/y"


ENV = "{A: 12.10, B: 022, C: 12:30, D: 1_000, E: 0x1F, F: 2026-01-01, G: 8, H: 0.5, I: true, J: False, K: 'off'}"
TYPED = {"A": "12.10", "B": "022", "C": "12:30", "D": "1_000", "E": "0x1F", "F": "2026-01-01", "G": "8", "H": "0.5"}
TYPED |= {"I": "1", "J": "0", "K": "off"}


@pytest.mark.parametrize(
    ("files", "extra"),
    [
        (f"{PAIR}    spark_env: {ENV}\n", ""),
        (f"\ufeff{PAIR}    é: &env {ENV}\n    spark_env: {{<<: *env}}\n".replace("\n", "\r\n"), ""),
        (f"{PAIR}    mine: {ENV}\n    spark_env: '{{{{ mine }}}}'\n", ""),
        ({"hosts.yml": PAIR, "group_vars/all.yml": "spark_env:\n  " + ENV[1:-1].replace(", ", " # x\n  ")}, ""),
        ({"hosts": f"{INI}spark_env={ENV}\n"}, ""),
        (PAIR, f"{{spark_env: {ENV}}}"),
        (PAIR, f'spark_env="{ENV}"'),
        ({"hosts.yml": PAIR, "extra.yml": f"spark_env: {ENV}\n"}, "@extra.yml"),
    ],
)
def test_the_environment_is_passed_as_typed(tmp_path, monkeypatch, files, extra):
    monkeypatch.chdir(tmp_path)
    assert load(tmp_path, files, extra).models[0].env == TYPED


@pytest.mark.parametrize(
    ("files", "extra"),
    [
        ({"hosts": INI + "spark_env={'A': 12.10}\n"}, ""),
        ({"hosts.toml": TOML + "spark_env = {A = 12.10}\n"}, ""),
        ({"hosts.yml": PAIR, "group_vars/all.json": '{"spark_env": {"A": 12.10}}'}, ""),
        (PAIR, '{"spark_env": {"A": 12.10}}'),
        (PAIR + "    arch: 12.10\n    spark_env: {A: '{{ arch }}'}\n", ""),
        (PAIR + "    spark_env: {A: !unsafe '12.10'}\n", ""),
    ],
)
def test_a_number_keeps_its_zero_in_every_format(tmp_path, files, extra):
    assert load(tmp_path, files, extra).models[0].env == {"A": "12.10"}


def test_serve_options_are_text_and_their_json_has_numbers(tmp_path):
    given = (
        "{served-model-name: [3.10, 007], gpu-memory-utilization: 0.70, enforce-eager: yes, "
        "no-enable-prefix-caching: on, "
        "reasoning-parser: off, seed: 1, override-generation-config: {temperature: 0.60, flag: true}}"
    )
    settings = load(
        tmp_path, f"{PAIR}    spark_vllm_args: {given}\n    spark_start_timeout: 0600\n    spark_firewall: no\n"
    )
    assert settings.models[0].vllm_args == {
        "served-model-name": ["3.10", "007"],
        "gpu-memory-utilization": 0.7,
        "enforce-eager": True,
        "enable-prefix-caching": False,
        "reasoning-parser": "off",
        "seed": 1,
        "override-generation-config": {"temperature": 0.6, "flag": True},
    }
    assert (settings.start_timeout, settings.firewall) == (600, False)


def test_a_recipe_is_passed_as_typed(tmp_path):
    recipe = "model: a/b\nmodel_revision: 0123456\ndefaults: {n: 3.10}\nenv: {A: 022, B: off, C: true}\n"
    files = {"hosts.yml": PAIR, "r.yaml": recipe + "command: vllm serve a/b --served-model-name {n}\n"}
    settings = load(tmp_path, files, "spark_recipe=r.yaml")
    assert settings.models[0].env == {"A": "022", "B": "off", "C": "1"}
    assert (settings.models[0].vllm_args["served-model-name"], settings.models[0].model_revision) == ("3.10", "0123456")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("spark_env: {NCCL_DEBUG: off}", 'NCCL_DEBUG: off, which YAML reads as false. Put it in quotes, "off"'),
        ("spark_env: {ON: 1}", "a name such as ON"),
        ("spark_vllm_source: {ref: main, env: {A: yes}}", "A: yes"),
        ("spark_vllm_args: {hf-overrides: {a: {b: 022}}}", "hf-overrides.a.b: 022, which YAML reads as 18"),
        ("spark_vllm_args: {of-a-plugin: no}", "of-a-plugin: no"),
        ("spark_vllm_version: 0.30", "is 0.30, and must be text: put it in quotes"),
        ("spark_start_timeout: 30:00", "is 30:00, and must be a whole number"),
        ('spark_vllm_args: {chat-template: "a\\0b"}', "spark_vllm_args has a NUL"),
        ('spark_image: "a\\0b"', "has a NUL"),
        ("spark_env: {BIG: " + "é" * 65534 + "}", "BIG in spark_env takes 131,072 bytes"),
        ("spark_vllm_args: {chat-template: " + "x" * 140000 + "}", "--chat-template in spark_vllm_args takes"),
        ("spark_env: {A: &a " + "x" * 100000 + "".join(f", A{n}: *a" for n in range(11)) + "}", "bytes together"),
    ],
    ids=lambda text: text[:40],
)
def test_a_value_that_cannot_be_passed_is_refused(tmp_path, line, words):
    assert words in refusal(tmp_path, f"{PAIR}    {line}\n")


def test_the_longest_variable_that_is_accepted_starts_a_process(tmp_path):
    env = load(tmp_path, f"{PAIR}    spark_env: {{BIG: {'x' * 131067}}}\n").models[0].env
    subprocess.run([sys.executable, "-c", ""], env=env, check=True)


@pytest.mark.parametrize(
    ("files", "extra", "words"),
    [
        (PAIR + aliases("    "), "", "hosts.yml passes the limit of 100,000 values"),
        (PAIR + "    a: &a [*a]\n", "", "alias in line 8"),
        (PAIR + "    a: " + "[" * 50 + "]" * 50, "", "more than 40 levels deep in line 8"),
        (PAIR + "    a: " + "[" * 100000, "", "in line 8"),
        (PAIR + "#" * 2**20, "", "larger than 1 MiB"),
        (HOSTS + "    c[1:99999999]:\n", "", "10,000 hosts, or 100,000 values of theirs, in line 6"),
        ({"hosts": "[web]\nw[1:999][1:999]\n" + INI}, "", "10,000 hosts"),
        (HOSTS + f"    c[-{'9' * 30}:1]:\n", "", "10,000 hosts"),
        (HOSTS + "    c[1:2000]:\n", "", "has 2002 hosts; a cluster has at most 16"),
        ({"hosts.yml": PAIR, "group_vars/all.yml": aliases(merge=True)}, "", "all.yml passes the limit"),
        ({"hosts.yml": PAIR, "r.yaml": aliases(merge=True)}, "", "r.yaml passes the limit"),
        ({"hosts.yml": PAIR, ".r.yaml": "model: a/b\n" + aliases()}, "spark_recipe=.r.yaml", "passes the limit"),
        (PAIR, "{" + aliases().replace("\n", ", ") + "}", "-e passes the limit"),
        (PAIR, "spark_env='{" + aliases().replace("\n", ", ") + "}'", "spark_env passes the limit"),
        (PAIR + "".join(f"    spark_x{n}: 1\n" for n in range(500)), "", "And 490 more."),
        (PAIR + "    spark_nccl_archive: [" + "x" * 100000 + "]\n", "", "must be text"),
    ],
    ids=lambda given: str(given)[-30:],
)
def test_too_much_gets_a_short_refusal(tmp_path, files, extra, words):
    message = refusal(tmp_path, files, extra)
    assert words in message
    assert len(message) < 2000


# There is no SSH client, so a run that got past the check would reach nothing.
NOWHERE = ("-e", "ansible_ssh_executable=/bin/false")
SHRUNK = HOSTS + "    c: 192.0.2.3\n"


@pytest.mark.parametrize("options", [("gb10.cluster.site",), ("gb10.cluster.stop", "--limit", "a")])
def test_a_playbook_refuses_half_an_inventory(tmp_path, options):
    done = run(write(tmp_path, SHRUNK), "ansible-playbook", "-i", "hosts.yml", *options, *NOWHERE)
    assert done.returncode == 2
    assert "gives the host 'c' in line 6" in done.stdout


@pytest.mark.parametrize("role", ["model", "teardown"])
def test_a_role_alone_refuses_a_source_that_was_not_read(tmp_path, role):
    write(
        tmp_path,
        {"hosts.yml": PAIR, "own.yml": f"- {{hosts: spark, gather_facts: false, roles: [gb10.cluster.{role}]}}"},
    )
    done = run(tmp_path, "ansible-playbook", "-i", "hosts.yml", "-i", "more.yml", "own.yml", *NOWHERE)
    assert done.returncode == 2
    assert "more.yml does not exist" in done.stdout


def test_a_plays_own_variables_are_read_as_typed(tmp_path):
    play = "- hosts: spark\n  gather_facts: false\n  vars: {spark_env: {A: off}}\n  roles: [gb10.cluster.model]\n"
    done = run(
        write(tmp_path, {"hosts.yml": PAIR, "own.yml": play}),
        "ansible-playbook",
        "-i",
        "hosts.yml",
        "own.yml",
        *NOWHERE,
    )
    assert "spark_env has A: off" in done.stdout


@pytest.mark.parametrize(
    "files",
    [PAIR + aliases("    "), {"hosts.yml": PAIR, "group_vars/all.yml": aliases(merge=True)}],
    ids=["hosts", "group_vars"],
)
def test_the_guard_refuses_before_ansible_reads(tmp_path, files):
    arguments = ("-i", write(tmp_path, files), "gb10.cluster.site", *NOWHERE)
    done = run(tmp_path, "ansible-playbook", *arguments, ANSIBLE_CONFIG=str(ROOT / "ansible.cfg"))
    assert done.returncode == 2
    assert "passes the limit" in done.stdout
