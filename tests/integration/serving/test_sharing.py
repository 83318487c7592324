"""A model with four places, and keys with limits: who waits, what is counted, and what the router's faults cost."""

import csv
import json
import re
import time

import pytest

from lab.clients.crowd import Request, chat, send, sending
from lab.clients.team import call, key
from lab.engines.fake import MODEL
from lab.owner import eventually
from lab.situations.mishaps import await_serving, signal_unit
from lab.starts import PAIR, Copied, Made, installing

KEYS = {
    "batch": {"priority": "low"},
    "laptop": {},
    "boss": {"priority": "high"},
    "narrow": {"max_concurrent": 1},
    "rationed": {"tokens_per_day": 30},
    "gone": {"expires": "2020-01-01"},
}
SHARED = Copied("shared", Made(PAIR, installing(spark_api_keys=KEYS, spark_vllm_args={"max-num-seqs": 4})))
pytestmark = pytest.mark.starts_from(SHARED)


def asking(owner, name, tokens, **more):
    return Request(key(owner, name), chat(MODEL, tokens), **more)


def used(owner, *options):
    found = json.loads(owner.gb10("usage", "--json", *options).output)["usage"]
    return {each["key"]: [each[name] for name in ("requests", "prompt_tokens", "completion_tokens")] for each in found}


def log_of(owner, name, *options):
    lines = owner.gb10("logs", "--key", name, *options).output.splitlines()
    return [dict(re.findall(r"(\w+)=(\S+)", line)) for line in lines]


def await_one_worker(owner):
    eventually(lambda: len(owner.processes("spark1", "-f 'gb10-node router$'")) == 2)


def test_a_team_shares_the_engine_and_is_counted(owner):
    batch, laptop = [asking(owner, "batch", 200)] * 9, asking(owner, "laptop", 5, at=0.5)
    *crowd, newcomer, first, second = send(owner, *batch, laptop, *[asking(owner, "narrow", 50, at=1)] * 2)
    assert {each.status for each in (*crowd, newcomer, first, second)} == {200}
    assert newcomer.end < min(each.end for each in crowd)
    assert sum(each.arrivals[0] < newcomer.start for each in crowd) == 3
    earlier, later = sorted((first, second), key=lambda each: each.end)
    assert later.arrivals[0] > earlier.arrivals[-1] - 0.05
    assert [event for event in newcomer.events if "usage" in event or not event["choices"]] == []

    spent, over = (send(owner, asking(owner, "rationed", 40))[0] for _ in range(2))
    assert (spent.is_whole, len(spent.events)) == (True, 41)
    assert (over.status, over.error["code"]) == (429, "insufficient_quota")
    assert 0 < int(over.headers["retry-after"]) <= 86401
    (expired,) = send(owner, asking(owner, "gone", 1))
    assert (expired.status, expired.error["code"]) == (401, "expired_api_key")
    (broken,) = send(owner, asking(owner, "boss", 400, patience=1))

    counts = used(owner)
    requests, prompt, generated = counts.pop("boss")
    assert (requests, prompt) == (1, 4) and len(broken.events) - 1 <= generated < 400
    counts.pop("main", None)
    assert counts == {"batch": [9, 36, 1800], "laptop": [1, 4, 5], "narrow": [2, 8, 100], "rationed": [1, 4, 40]}
    (row,) = csv.DictReader(owner.gb10("usage", "--csv", "--by", "day", "--key", "batch").output.splitlines())
    assert (row["day"], row["completion_tokens"]) == (time.strftime("%F", time.gmtime()), "1800")
    metrics = call(owner, "/gb10/metrics")[1]
    assert f'gb10_tokens_total{{node="spark1",key="batch",model="{MODEL}",kind="completion"}} 1800.0' in metrics
    assert 'gb10_requests_total{node="spark1",key="gone",model="",status="401"} 1.0' in metrics

    (line,) = log_of(owner, "laptop")
    assert (line["id"], line["completion_tokens"], line["end"]) == (newcomer.headers["x-request-id"], "5", "complete")
    assert max(int(each["queue_ms"]) for each in log_of(owner, "batch", "--until", "now")) > 2000
    assert log_of(owner, "batch", "--until", "1h") == []
    assert [(each["model"], each["end"]) for each in log_of(owner, "boss")] == [(MODEL, "client_left")]
    assert owner.sh("spark1", "grep -rlc story /var/lib/gb10-router /var/lib/gb10/usage.db", ok=(1,)) == ""

    before, raised = owner.invocations(), {"rationed": {"tokens_per_day": 1000}, "gone": {"expires": "2999-01-01"}}
    owner.set(spark_api_keys=KEYS | raised)
    owner.play()
    assert [each.status for each in send(owner, *(asking(owner, name, 1) for name in raised))] == [200, 200]
    assert owner.invocations() == before


@pytest.mark.leaves_as_found
def test_a_restart_of_the_router_cuts_no_stream_and_a_crash_is_over_at_once(owner):
    steady = Request(key(owner, "laptop"), chat(MODEL, 1), until=10)
    with sending(owner, [asking(owner, "batch", 500), *[steady] * 4]) as answers:
        owner.sh("spark1", "for turn in 1 2 3 4 5; do sleep 0.5; systemctl restart gb10-router; done; sleep 0.5")
        signal_unit(owner, "KILL", "gb10-router")
    assert [each for each in answers if (each.status, each.is_whole) != (200, True)] == []
    assert len(answers[0].events) == 501
    await_one_worker(owner)
    owner.sh("spark1", "systemctl kill --signal=KILL gb10-router")
    assert send(owner, asking(owner, "laptop", 1))[0].status == 200

    owner.sh("spark1", "systemctl stop gb10-router")
    eventually(lambda: call(owner, "/health")[0] == 503)
    assert json.loads(owner.gb10("status", "--json", fails=True).output)["state"] != "serving"
    owner.sh("spark1", "systemctl start gb10-router")
    eventually(lambda: call(owner, "/health")[0] == 200)


def test_requests_wait_through_a_restart_and_are_refused_after_a_stop(owner):
    paced = [asking(owner, "laptop", 2, until=25)] * 2
    with sending(owner, paced) as answers:
        owner.gb10("restart", "--yes")
    assert {(each.status, each.is_whole) for each in answers} == {(200, True)}

    owner.gb10("stop")
    (refused,) = send(owner, asking(owner, "laptop", 1))
    assert (refused.status, refused.headers["retry-after"]) == (503, "5")
    assert "is stopped" in refused.error["message"] and refused.end < 30


def test_a_thousand_wait_with_bounded_memory_and_those_that_hang_up_leave(owner):
    owner.sh("spark1", "systemctl kill --signal=STOP vllm-serve; systemctl stop gb10-watchdog")
    eventually(lambda: call(owner, "/health")[0] == 503, 90)
    laptop, boss = key(owner, "laptop"), key(owner, "boss")
    staying = [Request(laptop, chat(MODEL, 1), padding=500_000)] * 1000
    with sending(owner, [*staying, *[Request(boss, chat(MODEL, 1), patience=8)] * 20]) as answers:
        left = "journalctl -o cat -u gb10-router | grep -c 'key=boss .* status=499 '"
        eventually(lambda: owner.sh("spark1", left, ok=(0, 1)) == "20")
        (worker,) = owner.processes("spark1", "--newest -f 'gb10-node router$'")
        assert call(owner, "/health")[0] == 503
        owner.sh("spark1", "systemctl kill --signal=CONT vllm-serve")
    assert [each.status for each in answers] == [200] * 1000 + [0] * 20
    assert int(owner.sh("spark1", f"awk '/VmHWM/ {{print $2}}' /proc/{worker}/status")) < 400 * 1024
    assert "boss" not in used(owner)


def test_counts_outlast_a_full_disk_and_the_heads_power_cut(lab, owner):
    folder = "/var/lib/gb10-router"
    small = f"cp -a {folder} /tmp/counts; mount -t tmpfs -o size=1m tmpfs {folder}; cp -a /tmp/counts/. {folder}"
    owner.sh("spark1", f"{small}; cat /dev/zero > {folder}/filler; systemctl restart gb10-router")
    await_one_worker(owner)
    assert send(owner, asking(owner, "rationed", 40))[0].is_whole
    eventually(lambda: "The counts stay in memory" in owner.sh("spark1", "journalctl -u gb10-router"))
    assert [each.status for each in send(owner, asking(owner, "laptop", 7), asking(owner, "rationed", 1))] == [200, 429]
    owner.sh("spark1", f"rm {folder}/filler")
    copied = "python3 -c \"import sqlite3; print(*sqlite3.connect('/var/lib/gb10/usage.db').iterdump())\""
    eventually(lambda: "laptop" in owner.sh("spark2", copied))

    lab.poweroff("spark1")
    away = owner.gb10("usage", "--csv", "--by", "key", fails=True)
    assert (away.status, "laptop,1,4,0,7\n" in away.output) == (3, True)
    lab.poweron("spark1")
    await_serving(owner)
    assert {name: used(owner)[name] for name in ("laptop", "rationed")} == {"laptop": [1, 4, 7], "rationed": [1, 4, 40]}
    assert send(owner, asking(owner, "rationed", 1))[0].status == 429
