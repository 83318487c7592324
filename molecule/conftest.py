from contextlib import ExitStack, suppress

import pytest

from lab import Lab, LabError
from lab.background import Run
from lab.owner import UNITS, Owner


@pytest.fixture(scope="session")
def lab():
    return Lab()


@pytest.fixture(scope="session")
def owner(lab):
    return Owner(lab)


@pytest.fixture
def undo():
    with ExitStack() as stack:
        yield stack.callback


@pytest.fixture
def background(owner, undo):
    def start(*options, playbook="site.yml"):
        run = Run(owner, *options, playbook=playbook)
        undo(run.kill)
        return run

    return start


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A failing test shows the end of each node's journal."""
    report = yield
    if report.failed:
        lab = Lab()
        units = " ".join(f"-u '{unit}'" for unit in (*UNITS, "gb10-*"))
        for node in lab.nodes:
            with suppress(LabError):  # the node is off
                journal = lab.exec(node, "sh", "-c", f"journalctl -n 40 {units}", check=False)
                report.sections.append((f"journal of {node}", journal.stdout))
    return report
