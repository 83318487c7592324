"""`gb10 plan` asks no node, so it cannot promise a release's id."""

import json
import re

import pytest
from click.testing import CliRunner

from gb10.cli import main


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "hosts.yml").write_text("spark:\n  hosts:\n    a: {spark_node: 1}\n    b: {spark_node: 2}\n")
    return lambda *options: CliRunner().invoke(main, ["plan", "-i", str(tmp_path), *options]).stdout


def test_the_text_has_no_id_and_the_json_says_what_its_id_assumes(plan):
    assert "Release:  RELEASE, with vLLM 0." in (text := plan())
    assert not re.search(r"\d-[0-9a-f]{12}", text)
    found = json.loads(plan("--json"))
    assert re.search(r"-[0-9a-f]{12}$", found["release"])
    assert found["release_assumes"] == {"arch": "aarch64", "python": "3.12", "cuda": "13.0"}


def test_an_id_that_depends_on_a_file_on_the_head_is_not_made_up(plan):
    assert json.loads(plan("--json", "-e", "spark_nccl_archive=/srv/nccl.tar.gz"))["release"] is None
