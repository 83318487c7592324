"""Each test gets a cluster of its own: a serving pair, unless the mark `starts_from` names another of lab.starts."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from lab import Lab, host
from lab.background import Run
from lab.owner import Owner
from lab.situations.mishaps import journals
from lab.situations.updates import Archive
from lab.starts import PAIR

LAB = Lab(os.environ.get("GB10_LAB") or f"story-{os.getpid()}")
collect_ignore = ["slow"]  # they run only when they are named


def pytest_configure(config):
    config.addinivalue_line("markers", "starts_from(start): the cluster that the test is given, from lab.starts")
    config.addinivalue_line("markers", "rare: a further fault or layout of a feature, which `make test-all` leaves out")
    config.addinivalue_line("markers", "leaves_as_found: if the test passes, the next one may have the same cluster")


class Clusters:
    """Hands out clusters, one at a time. `spare` is what the running one started from, if it is as good as new."""

    def __init__(self, saved):
        self.saved, self.spare = saved, None

    def bring_up(self, start):
        spare, self.spare = self.spare, None
        if spare != start:
            start.bring_up(Owner(LAB), self.saved)


@pytest.fixture(scope="session")
def clusters():
    """Installed clusters are saved for this session, or in GB10_SAVED_LABS for all sessions that are given it."""
    host.require_root()
    host.STATE.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        own = stack.enter_context(tempfile.TemporaryDirectory(prefix="saved.", dir=host.STATE))
        stack.callback(LAB.down)
        yield Clusters(Path(os.environ.get("GB10_SAVED_LABS") or own))


@pytest.fixture
def lab(request, clusters):
    mark = request.node.get_closest_marker("starts_from")
    start = mark.args[0] if mark else PAIR
    clusters.bring_up(start)
    if request.node.get_closest_marker("leaves_as_found"):
        clusters.spare = start
    return LAB


@pytest.fixture
def owner(lab):
    return Owner(lab)


@pytest.fixture
def archive(owner):
    archive = Archive(owner)
    archive.set_up_nodes()
    return archive


@pytest.fixture
def undo(lab):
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
def pytest_runtest_makereport(item):
    """A failing test shows the end of each node's journal, and its cluster is not used again."""
    report = yield
    if report.failed and "clusters" in item.funcargs:
        item.funcargs["clusters"].spare = None
        report.sections += [(f"journal of {node}", text) for node, text in journals(Owner(LAB)).items()]
    return report
