"""A wheel, a git URL and a Galaxy tarball, each installed outside the checkout, run site.yml on one node.

GB10_PACKAGE_PYTHONS may name a Python for each, in the order of WAYS, or one for all.
"""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from lab import shortcuts
from lab.starts import Bare
from scripts import dist, working_tree
from scripts.commands import ROOT

WAYS = ("wheel", "git", "galaxy")
UV = Path(sys.executable).with_name("uv")
PINS = ("--constraint", ROOT / "scripts/constraints.txt")
SERVER_ENVIRONMENTS = "for pid in $(pgrep -u gb10 -f '[v]llm.* serve'); do tr '\\0' '\\n' </proc/$pid/environ; done"


def run(*words, cwd=None, env=None):
    if env is None:  # An installer keeps the machine's proxies and certificates.
        env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
    done = subprocess.run(
        words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, done.stdout[-20000:]
    return done.stdout


@dataclass(frozen=True)
class Install:
    way: str
    home: Path

    @property
    def python(self):
        return self.home / "venv/bin/python"

    @property
    def collection(self):
        parent = ".ansible/collections" if self.way == "galaxy" else "venv/lib/python*/site-packages"
        [found] = self.home.glob(f"{parent}/ansible_collections/gb10/cluster")
        return found

    def run(self, program, *arguments):
        """From a home of its own, with nothing of this process's environment and the venv not even on PATH."""
        env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        return run(self.python.with_name(program), *arguments, cwd=self.home, env=env)

    def add(self, *requirements):
        run(UV, "pip", "install", "--system-certs", "--python", self.python, *PINS, *requirements, cwd=self.home)


@pytest.fixture
def pythons():
    named = os.environ.get("GB10_PACKAGE_PYTHONS", "").split() or [sys.executable]
    assert len(named) in (1, len(WAYS)), f"GB10_PACKAGE_PYTHONS takes one Python, or one each for {', '.join(WAYS)}"
    return dict(zip(WAYS, named * len(WAYS), strict=False))


@pytest.fixture
def archives(tmp_path_factory):
    return dist.build(ROOT, tmp_path_factory.mktemp("dist"))


def repository(folder):
    git = ("git", "-C", working_tree.copy(folder), "-c", "user.name=lab", "-c", "user.email=lab@example.invalid")
    run(*git, "init", "--quiet")
    run(*git, "add", "--all")
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message=The working tree")
    return folder


def installed(way, python, archives, tmp_path_factory):
    install = Install(way, tmp_path_factory.mktemp(way))
    assert not install.home.is_relative_to(ROOT), "TMPDIR has to be outside the checkout"
    run(python, "-m", "venv", *([] if way == "git" else ["--without-pip"]), install.home / "venv")
    if way == "wheel":
        install.add(archives.wheel)
    elif way == "git":
        url = f"git+{repository(tmp_path_factory.mktemp('source') / 'gb10').as_uri()}"
        run(install.python, "-m", "pip", "install", "--no-compile", *PINS, url)
    else:
        install.add("ansible-core")
        install.run("ansible-galaxy", "collection", "install", "--offline", archives.galaxy)
        install.add("--requirement", install.collection / "meta/requirements.txt")
    return install


@pytest.fixture(autouse=True)
def without_shortcuts(monkeypatch):
    monkeypatch.setenv(shortcuts.OFF, "1")


def the_install_starts_a_server_that_answers(lab, owner, install):
    version = install.run("ansible-playbook", "--version")
    print(version)
    assert "config file = None" in version

    owner.set(spark_env=(owner.get("spark_env") or {}) | {"STARTED_BY": install.way})
    output = install.run("ansible-playbook", "gb10.cluster.site", "-i", lab.inventory, "-vv")
    (install.home / "site.log").write_text(output)

    assert set(re.findall(r"^STARTED_BY=(.*)", owner.sh("spark1", SERVER_ENVIRONMENTS), re.M)) == {install.way}
    assert "Paris" in owner.ask()
    tasks = re.findall(r"^task path: (.+):\d+$", output, re.M)
    assert tasks
    assert [task for task in tasks if not Path(task).is_relative_to(install.collection)] == []
    assert f"{ROOT}/" not in output
    assert re.findall(r"\[DEPRECATION WARNING\].*(?:\n.+)*", output) == []


def pip_brings_the_command(lab, owner, install):
    endpoint = json.loads(install.run("gb10", "endpoint", "-i", lab.inventory, "--json"))
    assert endpoint["api_key"] == owner.sh("spark1", "cat /etc/gb10/api-key")
    assert endpoint["model"] == owner.deployment("spark1")["model"]["served_as"]


@pytest.mark.starts_from(Bare(1))
@pytest.mark.parametrize("ways", [["galaxy"], pytest.param(WAYS, marks=pytest.mark.rare)], ids="-".join)
def test_each_install_takes_the_node_over_from_the_last(lab, owner, ways, pythons, archives, tmp_path_factory):
    for way in ways:
        install = installed(way, pythons[way], archives, tmp_path_factory)
        the_install_starts_a_server_that_answers(lab, owner, install)
        if way != "galaxy":
            pip_brings_the_command(lab, owner, install)
