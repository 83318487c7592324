import itertools

import pytest
from clusters import failures, inventory, make

PORTS = [f"spark_{name}_port" for name in ("api", "engine", "ray", "watchdog")]


@pytest.mark.parametrize(("one", "other"), list(itertools.combinations(PORTS, 2)))
def test_the_plan_refuses_any_two_equal_ports(one, other):
    (failure,) = failures(make(inventory(**{one: 9000, other: 9000})))
    assert f"{one} and {other} are both 9000" in failure


def test_the_port_of_a_watchdog_that_is_off_is_free():
    assert failures(make(inventory(spark_watchdog=False, spark_api_port=8872))) == []


@pytest.mark.parametrize("role", ["firewall", "gateway", "watchdog"])
def test_a_role_alone_refuses_them_too(role):
    (failure,) = failures(make(inventory(spark_api_port=8872), None, ["fabric", role]))
    assert "are both 8872" in failure
