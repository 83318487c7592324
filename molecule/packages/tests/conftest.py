"""The three installs. GB10_PACKAGE_PYTHONS may name a Python for each, in the order of WAYS, or one for all."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from scripts import dist, working_tree
from scripts.commands import ROOT

WAYS = ("wheel", "git", "galaxy")
UV = Path(sys.executable).with_name("uv")
PINS = ("--constraint", ROOT / "scripts/constraints.txt")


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


@pytest.fixture(scope="session")
def pythons():
    named = os.environ.get("GB10_PACKAGE_PYTHONS", "").split() or [sys.executable]
    assert len(named) in (1, len(WAYS)), f"GB10_PACKAGE_PYTHONS takes one Python, or one each for {', '.join(WAYS)}"
    return dict(zip(WAYS, named * len(WAYS), strict=False))


@pytest.fixture(scope="session")
def archives(tmp_path_factory):
    return dist.build(ROOT, tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="session")
def installs(pythons, archives, tmp_path_factory):
    """Each is made when it is first asked for."""
    made = {}

    def get(way):
        if way not in made:
            install = Install(way, tmp_path_factory.mktemp(way))
            assert not install.home.is_relative_to(ROOT), "TMPDIR has to be outside the checkout"
            run(pythons[way], "-m", "venv", *([] if way == "git" else ["--without-pip"]), install.home / "venv")
            if way == "wheel":
                install.add(archives.wheel)
            elif way == "git":
                url = f"git+{repository(tmp_path_factory.mktemp('source') / 'gb10').as_uri()}"
                run(install.python, "-m", "pip", "install", "--no-compile", *PINS, url)
            else:
                install.add("ansible-core")
                install.run("ansible-galaxy", "collection", "install", "--offline", archives.galaxy)
                install.add("--requirement", install.collection / "meta/requirements.txt")
            made[way] = install
        return made[way]

    return get


def repository(folder):
    git = ("git", "-C", working_tree.copy(folder), "-c", "user.name=lab", "-c", "user.email=lab@example.invalid")
    run(*git, "init", "--quiet")
    run(*git, "add", "--all")
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message=The working tree")
    return folder
