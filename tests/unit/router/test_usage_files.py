import csv
import io
import sqlite3
import time
from contextlib import closing

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway import usage
from ansible_collections.gb10.cluster.plugins.module_utils._node.metrics import usage_copy
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import usage_report

TODAY = usage.day_of(time.time())


def count(path, key="laptop", day=TODAY, status=200):
    usage.add(path, {usage.Group(day, key, "chat", status, status == 200): [1, 10, 4, 5]})


def test_copies_of_two_gateways_add_up_however_often_they_are_merged(tmp_path):
    one, other, copy = (tmp_path / name for name in "abc")
    count(one), count(other)
    early = usage.rows(one)
    count(one), count(one, status=429)
    for rows in (usage.rows(one), usage.rows(other), early, usage.rows(other)):
        usage.merge(copy, rows)
    (entry,) = usage_report.summed([*usage.rows(copy), *early], ["key"])
    assert entry == {"key": "laptop", "requests": 3, "prompt_tokens": 30, "cached_tokens": 12, "completion_tokens": 15}
    assert [row[2:4] for row in usage.totals(one)] == [(200, 2), (429, 1)]


def test_a_node_takes_only_what_is_new_and_all_of_a_file_that_was_replaced(tmp_path, monkeypatch):
    own, cursors, sent = tmp_path / "own", {}, []
    monkeypatch.setattr(usage, "PAGE", 2)
    monkeypatch.setattr(usage_copy, "_FILES", {"own": own})
    monkeypatch.setattr(paths, "USAGE", tmp_path / "copy")

    def ask(_, request):
        sent.extend((answer := usage_copy.answer(request))["files"]["own"][0])
        return answer

    for keys in ("abcde", "", "a"):
        for key in keys:
            count(own, key)
        usage_copy.take(ask, "peer", cursors)
    assert (len(sent), sorted(usage.rows(paths.USAGE))) == (6, sorted(usage.rows(own)))
    own.unlink()
    count(own, "f")
    usage_copy.take(ask, "peer", cursors)
    assert sum(row.requests for row in usage.rows(paths.USAGE)) == 7


def test_a_file_is_bounded_by_age_and_by_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(usage, "MOST_ROWS", 3)
    days = [usage.day_of(time.time() - ago * 86400) for ago in (401, 3, 2, 1, 0)]
    count(path := tmp_path / "own", day=days[0])
    assert usage.rows(path) == []
    for day in days:
        count(path, day=day)
    assert ([row.day for row in usage.rows(path)], len(usage.rows(path, days[-1]))) == (days[2:], 1)


def test_a_damaged_file_is_set_aside_and_one_of_a_later_format_is_left_alone(tmp_path):
    (path := tmp_path / "usage.db").write_bytes(b"nonsense" * 200)
    with pytest.raises(NodeError, match="cannot be written"):
        count(path)
    count(path)
    assert (len(usage.rows(path)), path.with_suffix(".damaged").exists()) == (1, True)
    path.write_bytes(path.read_bytes()[:9000])
    assert (usage.is_sound(path), path.exists()) == (False, False)
    count(path)
    assert usage.is_sound(path)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(NodeError, match="format 99"):
        count(path)
    assert path.read_bytes() == before


def test_a_name_stays_text_in_csv():
    entries = usage_report.summed([["s", TODAY, "k", '=cmd("a,b")', 1, 2, 0, 3]], ["model"])
    assert [*csv.reader(io.StringIO(usage_report.as_csv(entries, ["model"])))][1] == ['\'=cmd("a,b")', *"1203"]
