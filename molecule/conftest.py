import pytest

from lab import Lab
from lab.owner import Owner
from lab.situations.mishaps import journals


@pytest.fixture(scope="session")
def lab():
    return Lab()


@pytest.fixture(scope="session")
def owner(lab):
    return Owner(lab)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A failing test shows the end of each node's journal."""
    report = yield
    if report.failed:
        report.sections += [(f"journal of {node}", text) for node, text in journals(Owner(Lab())).items()]
    return report
