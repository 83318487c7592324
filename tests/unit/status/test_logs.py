from datetime import datetime

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports.log_merge import Merger

from gb10 import moments
from gb10.commands.look import logs
from gb10.errors import BadInput

NOW = datetime(2026, 3, 4, 15, 0)


def batch(node, *times):
    return {"node": node, "lines": [[time, "unit", "text"] for time in times]}


def times(lines):
    return [line.time for line in lines]


def test_the_backlog_is_the_last_lines_of_all_nodes():
    merger = Merger(["a", "b"], 3)
    merger.add(batch("a", 1, 4, 5), 0)
    assert merger.due(100) == []
    merger.add(batch("b", 2, 3, 6), 0)
    assert times(merger.due(0)) == [4, 5, 6]
    assert merger.due(100) == []


def test_a_new_line_waits_for_an_older_one_and_none_is_lost():
    merger = Merger(["a", "b"], 0)
    merger.add(batch("a", 1), 0)
    assert "b does not answer" in merger.add({"node": "b", "silent": "off"}, 0)
    assert merger.add({"node": "b", "silent": "off"}, 0) is None
    merger.add(batch("a", 11), 10)
    assert merger.due(10.5) == []
    assert merger.add(batch("b", 10, 12, 2), 11) == "b answers again."
    assert times(merger.due(12)) == [10, 11]
    assert times(merger.due(13)) == [12, 2]  # its clock was set back


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("10m", "2026-03-04 14:50"),
        ("90s", "2026-03-04 14:58:30"),
        ("2 hours ago", "2026-03-04 13:00"),
        ("14:30", "2026-03-04 14:30"),
        ("yesterday", "2026-03-03"),
        ("2026-03-01 08:00", "2026-03-01 08:00"),
    ],
)
def test_since(text, meant):
    assert moments.parse("--since", text, NOW) == datetime.fromisoformat(meant).timestamp()


@pytest.mark.parametrize("text", ["soon", "10", "25:00", "5 parsecs", "500ms"])
def test_a_bad_since_is_refused(text):
    with pytest.raises(BadInput, match="--since"):
        moments.parse("--since", text, NOW)


def test_units_are_ours():
    assert [logs.unit_name(name) for name in ("gateway", "vllm-serve.service")] == ["gb10-gateway", "vllm-serve"]
    with pytest.raises(BadInput, match="vllm-serve"):
        logs.unit_name("vllm")
