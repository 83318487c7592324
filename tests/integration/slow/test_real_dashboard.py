"""The dashboard in Chromium, and every query of it and of Grafana's, on the real engine's metrics."""

import json
import os
import time
from pathlib import Path

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import monitoring_plan
from playwright.sync_api import expect

from lab.clients import browser, floating, team, traffic
from lab.situations.mishaps import FAULTS, await_serving, await_state
from lab.starts import Bare

KEYS = {"laptop": {}, "grafana": {"access": "metrics"}}
SCREENSHOTS = os.environ.get("GB10_SCREENSHOTS")
NAME = "SmolLM2" if SCREENSHOTS else "<b>SmolLM2</b>"  # markup has to show as typed, but not in the manual's picture


def install(owner):
    arguments = owner.get("spark_vllm_args") | {"served-model-name": NAME}
    owner.set(spark_monitoring=True, spark_api_keys=KEYS, spark_vllm_args=arguments)
    owner.set(spark_nodes_per_replica=1, spark_api_address=floating.ADDRESS)
    owner.play()


def a_reboot_of_both_nodes_loses_no_request(owner):
    waived = [*owner.get("spark_skip_checks"), "speed"]  # the replicas share two cores
    with owner.trying(spark_skip_checks=waived), traffic.steady(owner, clients=1) as requests:
        owner.gb10("reboot", "--yes")
    assert [request for request in requests if request["error"]] == []


def every_query_has_data(owner, tmp_path):
    FAULTS["killed rank"](owner)
    await_state(owner, "loading", node="spark2")
    await_serving(owner, 600)
    for _ in range(8):
        team.status_of(owner, NAME, f"Authorization: Bearer {team.key(owner, 'laptop')}")
        time.sleep(4)
    lacking = {panel["title"] for panel in monitoring_plan.panels() if panel.get("needs") in ("RDMA", "a draft model")}
    drawn = json.loads(team.call(owner, "/gb10/overview?hours=0.25")[1])["time_line"]["panels"]
    assert {each["title"] for each in drawn if not any({*line["values"]} - {None} for line in each["lines"])} == lacking
    owner.gb10("monitoring", str(tmp_path))
    grafana = json.loads((tmp_path / "gb10-grafana.json").read_text())
    queries = {panel["title"]: panel["targets"][0]["expr"] for panel in grafana["panels"]}
    queries |= {mark["name"]: mark["expr"] for mark in grafana["annotations"]["list"]}

    def has_data(query):
        asking = ("promtool", "query", "instant", "--format=json", "http://127.0.0.1:8876")
        found = json.loads(owner.lab.exec("spark1", *asking, query.replace("$__rate_interval", "2m")).stdout)
        return any(line["value"][1] != "NaN" for line in found)

    assert {title for title, query in queries.items() if not has_data(query)} == lacking


def the_page_tells_each_state(lab, owner, tmp_path):
    shots, errors = Path(SCREENSHOTS or tmp_path), []
    with browser.page(lab) as page:

        def shows(verdict, name):
            expect(page.locator("#verdict")).to_have_text(verdict, timeout=300_000)
            page.screenshot(path=shots / f"{name}.png", full_page=True)

        def enter(key):
            page.get_by_label("API key").fill(key)
            page.get_by_role("button", name="Show the cluster").click()

        page.on("pageerror", errors.append)
        page.goto(f"http://{floating.ADDRESS}:8000/gb10")
        enter("wrong")
        shows("That key is wrong", "wrong-key")
        enter(team.key(owner, "laptop"))
        shows("That key may not read metrics", "api-key")
        enter(team.key(owner, "grafana"))
        page.get_by_label("Time span").select_option("0.25")
        time.sleep(3)
        shows("Healthy", "healthy")
        expect(page.locator("#replicas")).to_contain_text(NAME)
        expect(page.locator("#events")).to_contain_text(f"{NAME} on spark2 was restarted")
        page.set_viewport_size({"width": 375, "height": 800})
        page.reload()  # it does not ask again
        shows("Healthy", "narrow")
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        page.set_viewport_size({"width": 1320, "height": 900})
        owner.sh("spark1", "systemctl restart vllm-serve")
        shows("Loading a model", "loading")
        shows("Healthy", "healthy-again")
        lab.poweroff("spark2", hard=True)
        expect(page.locator("#problems")).to_contain_text("spark2 does not answer.", timeout=300_000)
        shows("Degraded", "degraded")
    assert errors == []


@pytest.mark.starts_from(Bare(engine="real"))
def test_the_dashboard_shows_the_real_engine(lab, owner, tmp_path):
    install(owner)
    a_reboot_of_both_nodes_loses_no_request(owner)
    every_query_has_data(owner, tmp_path)
    the_page_tells_each_state(lab, owner, tmp_path)
