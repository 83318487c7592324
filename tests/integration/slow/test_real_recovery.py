import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.owner import eventually
from lab.situations.mishaps import FAULTS, await_state, watchdog
from lab.starts import REAL_PAIR

pytestmark = pytest.mark.starts_from(REAL_PAIR)


@pytest.mark.leaves_as_found
def test_a_long_prompt_moves_the_caches_usage_before_any_counter(owner):
    document = owner.deployment("spark1")
    body = {"model": document["model"]["served_as"], "prompt": [100 + n for n in range(500)], "max_tokens": 1}
    curl = ["curl", "-sf", "-H@-", "--json", json.dumps(body), "http://spark1:8000/v1/completions"]
    key, seen = owner.sh("spark1", "cat /etc/gb10/api-key"), {}
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(owner.lab.exec, "lan", *curl, stdin=f"Authorization: Bearer {key}")
        while not asking.done():
            text = owner.lab.exec("spark1", "python3", "-c", _FETCH, f"{document['engine']}/metrics").stdout
            found = dict(re.findall(r"^vllm:(\w+)\{.*\} (\S+)$", text, re.MULTILINE))
            counters = found["prompt_tokens_total"], found["generation_tokens_total"]
            seen.setdefault(counters, set()).add(found["kv_cache_usage_perc"])
            time.sleep(0.05)
    asking.result()
    assert max(map(len, seen.values())) > 1, seen


_FETCH = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"


@pytest.mark.parametrize("executor", [pytest.param("ray", marks=pytest.mark.leaves_as_found), "native"])
def test_a_killed_rank_costs_one_restart(owner, executor):
    if executor == "native":
        owner.set(spark_executor=executor)
        owner.play()
    restarts = await_state(owner, "serving")["restarts"]
    FAULTS["killed rank"](owner)
    eventually(lambda: watchdog(owner)["restarts"] > restarts, 120)
    assert await_state(owner, "serving", 900)["restarts"] == restarts + 1
    assert "Paris" in eventually(lambda: owner.ask(seconds=600), 60)
