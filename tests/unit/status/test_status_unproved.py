"""What the status says between a change that was cut off and its end."""

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import status_report
from states import state

CLUSTER = loading.load({f"spark{number}": {"spark_node": number} for number in (1, 2)})


@pytest.mark.parametrize("routes", [{}, {"spark1": {"held": True, "up": True, "requests": 0}}])
def test_tokens_of_an_unproved_release_are_not_serving(routes):
    nodes = {name: state(name) for name in CLUSTER.names}
    nodes["spark1"]["gateway"]["replicas"] = routes
    nodes["spark1"].update(run="the watchdog on spark1", cut_off="The watchdog is proving it.")
    nodes["spark2"]["attempt"] = "change"
    report = status_report.make(CLUSTER.models[0], nodes, {})
    assert (report["ok"], report["state"], report["replicas"][0]["state"]) == (False, "unproved", "unproved")
    (note,) = (note for note in report["notes"] if "unfinished" in note)
    assert note.endswith("The watchdog is proving it.")
    nodes["spark2"]["run"] = "process 7 of me on laptop"
    assert "unfinished" not in " ".join(status_report.make(CLUSTER.models[0], nodes, {})["notes"])
