"""What the archives hold, and what the collection says about itself. tests/integration installs and runs them."""

import ast
import importlib
import json
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest
import yaml

from scripts import dist, working_tree
from scripts.commands import ROOT, command

COLLECTION = ("meta", "playbooks", "plugins", "roles", "inventories")
INSTALLED = "ansible_collections/gb10/cluster/"
PUBLIC = sorted(path.stem for path in ROOT.glob("plugins/modules/[a-z]*.py"))
LITTER = (
    ".venv/bin/python",
    "dist/old.whl",
    "gb10-doctor-1.tar.gz",
    "inventories/spark-pair/gb10-doctor-2.tar.gz",
    "my-cluster/hosts.yml",
    "plugins/modules/__pycache__/_node.cpython-311.pyc",
    "roles/.ruff_cache/CACHEDIR.TAG",
    "vault-password.txt",
)


def files(*entries):
    """Without LITTER, which is added only to the copy that is built."""
    paths = (path for entry in entries for path in (ROOT / entry, *(ROOT / entry).rglob("*")))
    return {
        str(path.relative_to(ROOT)): path.read_bytes()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }


def tar_files(path):
    """A link that leads nowhere in the archive raises KeyError."""
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive if not member.isdir()}


def assert_same(found, expected, generated):
    assert found.keys() == expected.keys() | generated
    assert [name for name in expected if found[name] != expected[name]] == []


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    tree = working_tree.copy(tmp_path_factory.mktemp("tree") / "gb10")
    for name in LITTER:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text("litter")
    (tree / "dangling").symlink_to("nowhere")
    return dist.build(tree, tmp_path_factory.mktemp("dist"))


def test_the_wheel_holds_the_command_and_the_collection(archives):
    with zipfile.ZipFile(archives.wheel) as wheel:
        found = {name.split(".dist-info/")[-1]: wheel.read(name) for name in wheel.namelist()}
    expected = {INSTALLED + name: data for name, data in files("galaxy.yml", *COLLECTION).items()}
    expected |= {name.removeprefix("src/"): data for name, data in files("src").items()}
    assert_same(found, expected, {"METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE"})


def test_the_sdist_holds_the_product_and_its_manual(archives):
    found = {name.partition("/")[2]: data for name, data in tar_files(archives.sdist).items()}
    root = (".gitignore", "CHANGELOG.md", "LICENSE", "README.md", "galaxy.yml", "pyproject.toml")
    assert_same(found, files(*root, *COLLECTION, "docs", "src", f"collections/{INSTALLED}galaxy.yml"), {"PKG-INFO"})


def test_the_galaxy_tarball_holds_the_collection_and_its_manual(archives):
    expected = files("CHANGELOG.md", "LICENSE", "README.md", "docs", *COLLECTION)
    assert_same(tar_files(archives.galaxy), expected, {"FILES.json", "MANIFEST.json"})


def test_ansible_galaxy_leaves_out_the_wrappers_when_it_builds_from_the_tree():
    wrappers = {path.name for path in ROOT.glob("*.yml") if (ROOT / "playbooks" / path.name).exists()}
    assert "site.yml" in wrappers
    assert wrappers <= set(yaml.safe_load((ROOT / "galaxy.yml").read_text())["build_ignore"])


def test_the_collection_names_what_its_controller_code_imports():
    imported = set()
    for path in ROOT.glob("plugins/**/*.py"):
        if not path.is_relative_to(ROOT / "plugins/module_utils"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    imported |= {alias.name.partition(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    imported.add(node.module.partition(".")[0])
    named = yaml.safe_load((ROOT / "meta/execution-environment.yml").read_text())["dependencies"]["python"]
    required = {line for line in (ROOT / named).read_text().splitlines() if not line.startswith("#")}
    ansible_core = {"ansible", "jinja2", "packaging", "yaml"}
    assert {line.partition(">")[0] for line in required} == imported - sys.stdlib_module_names - ansible_core
    assert required <= set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])


@pytest.fixture(scope="module")
def documentation():
    words = command("ansible-doc", "--json", *(f"gb10.cluster.{name}" for name in PUBLIC))
    return json.loads(subprocess.run(words, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout)


def shape(options):
    usual = {"type": "str", "elements": None, "required": False, "default": None, "choices": None, "aliases": []}
    return {name: {key: option.get(key, usual[key]) for key in usual} for name, option in options.items()}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_module_documents_the_options_that_it_takes(documentation, name):
    module = importlib.import_module(f"ansible_collections.gb10.cluster.plugins.modules.{name}")
    spec = getattr(module, "OPTIONS", None) or module.ARGUMENTS
    assert shape(documentation[f"gb10.cluster.{name}"]["doc"]["options"]) == shape(spec)
