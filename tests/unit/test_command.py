"""`gb10 plan` on inventory files."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
YAML = "spark:\n  hosts:\n    b: {spark_node: 2}\n    a: {spark_node: 1}\n  vars:\n    spark_model: x/y\n"
INI = "[spark]\nb spark_node=2\na spark_node=1\n\n[spark:vars]\nspark_model=x/y\n"


def run(program, *arguments):
    command = [Path(sys.executable).with_name(program), *arguments]
    return subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("hosts.yml", YAML.replace("\n", "\r\n").encode("utf-8-sig")),
        ("hosts", INI.replace("\n", "\r\n").encode()),
    ],
)
def test_plan_reads_files_as_people_save_them(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    plan = json.loads(run("gb10", "plan", "-i", tmp_path, "-e", "spark_engine_port=9000", "--json").stdout)
    assert (plan["topology"], plan["head"], plan["model"]) == ("pair", "a", "x/y")
    assert plan["nodes"]["b"]["addresses"] == ["192.168.100.11/24", "192.168.101.11/24"]
    assert plan["nodes"]["b"]["env"]["VLLM_HOST_IP"] == "192.168.100.11"
    assert "--port=9000" in plan["nodes"]["a"]["argv"]


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("hosts.ini", INI.encode("utf-8-sig"), "byte-order mark"),
        ("hosts.ini", INI.encode("utf-16"), "UTF-16"),
        ("hosts.ini", INI.replace("[spark", "[sparks").encode(), "no hosts in the group 'spark'"),
        ("hosts.yml", YAML.replace("  hosts", "\thosts").encode(), "in line 2"),
        ("hosts.yml", YAML.replace("b: ", "b:\N{NO-BREAK SPACE}").encode(), "no-break space in line 3"),
        ("hosts.YML", YAML.encode(), "Rename it"),
        ("hosts.yml", b"", "is empty"),
    ],
)
def test_plan_names_what_is_wrong_with_a_file(tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    done = run("gb10", "plan", "-i", tmp_path / name, "--json")
    assert done.returncode == 2
    assert words in json.loads(done.stdout)["error"]


def test_plan_opens_a_vault(tmp_path):
    (tmp_path / "hosts.yml").write_text(YAML.replace("x/y", "'{{ vault_model }}'"))
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/spark.yml").write_text("vault_model: from/vault\n")
    password = tmp_path / ".password"
    password.write_text("open\n")
    run("ansible-vault", "encrypt", "--vault-password-file", password, tmp_path / "group_vars/spark.yml")
    assert run("gb10", "plan", "-i", tmp_path).returncode == 2
    assert "from/vault" in run("gb10", "plan", "-i", tmp_path, "--vault-password-file", password).stdout


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("inventories/*")))
def test_each_sample_inventory_works_by_the_name_that_the_docs_use(name):
    assert (ROOT / name).readlink() == Path("inventories", name)
    done = run("gb10", "plan", "-i", name, "--json")
    topology = {"spark-pair": "pair", "spark-trio": "ring", "spark-team": "ring", "spark-switch": "switch"}[name]
    assert (done.returncode, json.loads(done.stdout).get("topology")) == (0, topology)
    listed = run("ansible-playbook", "site.yml", "-i", name, "--list-hosts")
    assert (listed.returncode, listed.stderr, "spark2" in listed.stdout) == (0, "", True)


def test_the_docs_and_the_help_name_only_samples_that_exist():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("src/**/*.py")]
    named = {name for page in pages for name in re.findall(r"(?:-i |inventories/)(spark-\w+)", page.read_text())}
    assert "spark-team" in named
    assert [name for name in named if not (ROOT / name / "hosts.yml").is_file()] == []
