import importlib
import itertools
from unittest.mock import Mock

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import from_ansible
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.findings import Refusal
from clusters import failures, inventory, make

PORTS = [f"spark_{name}_port" for name in ("api", "engine", "ray", "watchdog")]


@pytest.mark.parametrize(("one", "other"), list(itertools.combinations(PORTS, 2)))
def test_the_plan_refuses_any_two_equal_ports(one, other):
    (failure,) = failures(make(inventory(**{one: 9000, other: 9000})))
    assert f"{one} and {other} are both 9000" in failure


def test_the_port_of_a_watchdog_that_is_off_is_free():
    assert failures(make(inventory(spark_watchdog=False, spark_api_port=8872))) == []


@pytest.mark.parametrize("role", ["firewall", "gateway", "watchdog"])
def test_a_role_alone_refuses_them_before_it_changes_a_node(monkeypatch, role):
    monkeypatch.setattr(from_ansible, "in_play", lambda *_: inventory(spark_api_port=8872))
    module = importlib.import_module(f"ansible_collections.gb10.cluster.plugins.action._{role}")
    action = object.__new__(module.ActionModule)
    action._task, action._templar, action._execute_module = Mock(), Mock(), Mock()
    with pytest.raises(Refusal, match="are both 8872"):
        action.decide({"inventory_hostname": "spark1"})
    action._execute_module.assert_not_called()
