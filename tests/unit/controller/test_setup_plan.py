"""The plan's part for files and services, and the settings that may differ by host."""

from dataclasses import replace

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.json_values import digest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, redactions
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan.network import firewall_plan
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import saved_settings
from clusters import facts_of, failures, inventory, make

WATCHDOG = "/etc/systemd/system/gb10-watchdog.service"


def by_host(first, second, **shared):
    return loading.load(
        {"spark1": {"spark_node": 1, **shared, **first}, "spark2": {"spark_node": 2, **shared, **second}}
    )


def warnings(made, check):
    return [str(finding) for finding in made.findings if finding.check == check]


def set_up(cluster):
    """Return the facts of nodes that have all that the plan gives them."""
    facts = facts_of(cluster)
    for name, setup in make(cluster, facts).setup.items():
        texts = setup.writes | {"/etc/gb10/firewall.nft": setup.firewall_rules}
        units = [*setup.starts, "gb10-firewall"]
        facts[name]["setup"].update(
            missing_folders=[],
            missing_users=[],
            program="",
            files={path: digest(text) for path, text in texts.items()},
            present=units,
            active=units,
            enabled=units,
            watchdog_started=setup.watchdogs["gb10-watchdog"],
            firewall_rules=firewall_plan.rule_ids(setup.firewall_rules),
            earlyoom="installed",
        )
    return facts


def test_a_node_that_has_everything_gets_no_task():
    cluster = inventory(spark_earlyoom=True, spark_gpu_clock_limit=900)
    assert [setup.changes for setup in make(cluster, set_up(cluster)).setup.values()] == [[], []]


@pytest.mark.parametrize(
    ("found", "writes", "state"),
    [
        ({"watchdog_started": "another"}, [], "restarted"),
        ({"enabled": ["gb10-firewall", "gb10-metrics"]}, [], "started"),
    ],
)
def test_the_watchdog_restarts_only_for_other_files_than_it_runs_with(found, writes, state):
    facts = set_up(inventory())
    facts["spark2"]["setup"].update(found)
    setup = make(inventory(), facts).setup["spark2"]
    assert (list(setup.writes), setup.starts) == (writes, {"gb10-watchdog": state})
    facts = set_up(inventory())
    del facts["spark2"]["setup"]["files"][WATCHDOG]
    setup = make(inventory(), facts).setup["spark2"]
    assert (list(setup.writes), setup.starts) == ([WATCHDOG], {"gb10-watchdog": "started"})


def test_what_is_turned_off_is_removed_and_a_flushed_table_is_loaded_again():
    facts = set_up(inventory(spark_earlyoom=True, spark_gpu_clock_limit=900))
    setup = make(inventory(spark_watchdog=False, spark_firewall=False), facts).setup["spark2"]
    assert sorted(setup.removes) == ["gb10-earlyoom", "gb10-firewall", "gb10-gpu-clock"]
    assert setup.idle_watchdogs == [""]
    facts["spark2"]["setup"]["firewall_rules"] = []
    assert [bool(setup.firewall_rules) for setup in make(inventory(), facts).setup.values()] == [False, True]


def test_earlyoom_comes_with_the_other_packages_and_a_taken_port_is_refused():
    cluster = inventory(spark_earlyoom=True)
    facts = facts_of(cluster)
    facts["spark2"]["setup"].update(earlyoom="owners", watchdog_port_holder="nc (process 7)")
    made = make(cluster, facts)
    assert [node.system_packages for node in made.nodes.values()] == [["earlyoom"], []]
    (refusal,) = failures(made)
    assert refusal.startswith("spark2: The watchdog cannot listen on port 8872, because nc (process 7) holds it.")


@pytest.mark.parametrize(("runtime", "lost"), [("venv", "MAX_JOBS, OWN"), ("container", "MAX_JOBS, OWN, NEW")])
def test_a_drop_in_that_sets_a_variable_in_vain_is_reported(runtime, lost):
    cluster = inventory(spark_env={"OWN": "1"}, spark_runtime=runtime, spark_image="org/image")
    facts = facts_of(cluster)
    for node in facts.values():
        node["setup"]["drop_ins"] = {"/etc/systemd/system/vllm-serve.service.d/a.conf": ["MAX_JOBS", "OWN", "NEW"]}
    (warning,) = warnings(make(cluster, facts), "drop_in")
    assert warning.startswith(f"spark1: /etc/systemd/system/vllm-serve.service.d/a.conf sets {lost} with")


def test_a_hosts_own_variables_reach_only_that_host_and_stay_out_of_the_plan():
    cluster = by_host(
        {"spark_env": {"A": "shared-secret"}}, {"spark_env": {"A": "shared-secret", "MAX_JOBS": "second-secret"}}
    )
    made = make(cluster)
    assert [node.env["MAX_JOBS"] for node in made.first.nodes.values()] == ["3", "********"]
    assert "secret" not in str([made.setup, [node.deployment for node in made.first.nodes.values()]])
    assert "second-secret" in redactions.of(cluster, "spark1")["variables"]
    assert warnings(made, "env") == []


@pytest.mark.parametrize(("size", "count"), [(2, 1), (1, 0)])
def test_ranks_of_one_replica_that_disagree_get_a_warning(size, count):
    own = {"spark_env": {"VLLM_USE_FLASHINFER_SAMPLER": 0, "NCCL_DEBUG": "TRACE", "NCCL_SOCKET_IFNAME": "eth9"}}
    found = warnings(make(by_host({}, own, spark_nodes_per_replica=size)), "env")
    assert ["different values of VLLM_USE_FLASHINFER_SAMPLER. " in each for each in found] == [True] * count


def test_a_hosts_own_clock_limit_and_its_mistake():
    made = make(by_host({}, {"spark_gpu_clock_limit": 2200}))
    assert ["gb10-gpu-clock" in setup.starts for setup in made.setup.values()] == [False, True]
    with pytest.raises(Refusal, match="spark2: spark_gpu_clock_limit is 22,"):
        by_host({}, {"spark_gpu_clock_limit": 22})


@pytest.mark.parametrize(
    ("given", "threshold", "refresh"), [(None, "1.0", "0"), (1, "1.0", "0"), ("0.95", "0.95", "250")]
)
def test_a_threshold_below_one_turns_rays_killer_on(given, threshold, refresh):
    made = make(inventory(spark_ray_memory_threshold=given))
    env = made.first.nodes["spark2"].env
    assert (env["RAY_memory_usage_threshold"], env["RAY_memory_monitor_refresh_ms"]) == (threshold, refresh)
    assert warnings(made, "memory") == []


@pytest.mark.parametrize("given", [0, 95, "95%", "0,95", "nan", True, [1]])
def test_a_threshold_has_to_be_a_share(given):
    with pytest.raises(Refusal, match="spark_ray_memory_threshold is "):
        inventory(spark_ray_memory_threshold=given)


def test_a_threshold_below_the_models_share_gets_a_warning():
    assert "would kill the ranks" in warnings(make(inventory(spark_ray_memory_threshold=0.7)), "memory")[0]


def test_saved_settings_hold_no_secret_in_the_clear(tmp_path, monkeypatch):
    monkeypatch.setattr(saved_settings.constants, "DEFAULT_LOCAL_TMP", str(tmp_path))
    cluster = replace(inventory(), api_key="the-owners-key")
    handle = saved_settings.save(cluster)
    (file,) = tmp_path.iterdir()
    assert b"the-owners-key" not in file.read_bytes() + handle.encode()
    assert saved_settings.load(handle) == cluster
