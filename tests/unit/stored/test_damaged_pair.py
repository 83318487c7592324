"""Damage any one file of a serving pair, and the next run names it, mends it and restarts only what it has to."""

import json
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest

SEED = 1
# Only a rank knows what it was started with.
UNKNOWN_START = "/run/gb10-*/started.json"
# Without a spare copy: what cannot be mended under a running model, and what cannot be mended at all.
NEEDS_RESTART = ("/opt/gb10/releases/*", "/etc/netplan/*", "/etc/sysctl.d/*", UNKNOWN_START)
BACKUP = "/var/lib/gb10/network-backup.json"


def matches(result, *patterns):
    return any(fnmatch(result["case"][1], pattern) for pattern in patterns)


def names_it(result):
    return any(text.startswith(f"{result['case'][0]} FILE is damaged: ") for text in result["said"])


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    command = [
        Path(__file__).with_name("damaged_pair.py"),
        tmp_path_factory.mktemp("pair") / "node",
        str(SEED),
    ]
    found = json.loads(subprocess.run([sys.executable, *command], stdout=subprocess.PIPE, check=True).stdout)
    assert len(found) > 80
    return found


def test_with_spare_copies_every_file_is_named_and_restored(results):
    for result in (result for result in results if result["spares"]):
        assert names_it(result), result
        assert (len(result["said"]), result["differing"], result["left"], result["way back"]) == (1, [], [], 1), result
        assert result["serves as before"], result
        assert not result["restarted"] or matches(result, UNKNOWN_START), result


def test_without_them_the_peers_and_the_plan_mend(results):
    for result in (result for result in results if not result["spares"]):
        _, path, kind = result["case"]
        assert names_it(result) or (kind == "truncated" and not path.endswith(".json")), result
        assert (len(result["left"]), result["way back"]) == (path == BACKUP, 1), result
        if not matches(result, *NEEDS_RESTART):
            assert {*result["restarted"]} <= ({"gb10-metrics"} if "metrics" in path else set()), result
        if not matches(result, "/opt/gb10/releases/*", "*/history.json", "*/resolved.txt", BACKUP):
            assert result["differing"] == [], result
