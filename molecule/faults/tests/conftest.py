import os
import signal
import subprocess
from contextlib import ExitStack, suppress

import pytest

from lab.engines.fake.model import write_model


@pytest.fixture(scope="session")
def gated(lab):
    """The folder of the model lab/gated, which has one large file."""
    folder = lab.mirror.hub / "lab/gated"
    if not folder.exists():
        folder.mkdir(parents=True)
        write_model(folder)
        (folder / "large.model").write_bytes(os.urandom(40 * 2**20))
        (folder / ".token").write_text(f"hf_{os.urandom(16).hex()}")
    return folder


@pytest.fixture
def undo():
    with ExitStack() as stack:
        yield stack.callback


class Run:
    """A run of site.yml in the background, whose output a test can wait for."""

    def __init__(self, owner, *options):
        self.process, self.output = owner.start_play("site.yml", *options), ""

    def until(self, text):
        for line in self.process.stdout:
            self.output += line
            if text in line:
                return
        raise AssertionError(f"The run ended without {text!r}:\n{self.output}")

    def failure(self):
        self.output += self.process.stdout.read()
        assert self.process.wait(), self.output
        return " ".join(self.output.split())

    def kill(self):
        if self.process.poll() is None:
            # Ansible's workers lead sessions of their own.
            for pid in _family(self.process.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdout.close()


def _family(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
    children = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True, text=True).stdout.split()
    return [pid, *(member for child in children for member in _family(int(child)))]


@pytest.fixture
def background(owner, undo):
    def start(*options):
        run = Run(owner, *options)
        undo(run.kill)
        return run

    return start
