"""A pytest plugin that gives each run a report of its own, since a scenario may verify more than once."""

from __future__ import annotations

import os
from pathlib import Path
from uuid import uuid4

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.option.xmlpath = str(Path(os.environ["GB10_JUNIT_DIR"], f"{uuid4()}.xml"))
