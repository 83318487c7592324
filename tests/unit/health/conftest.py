import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.hardware import PORTS, rdma_name
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import offline_facts


@pytest.fixture
def switched():
    """Make the facts of nodes whose port 0 is cabled and addressed."""

    def make(count):
        facts = offline_facts.facts(loading.load({f"spark{n}": {"spark_node": n} for n in range(1, count + 1)}))
        for number, node in enumerate(facts.values(), 1):
            node["network"]["interfaces"] = {
                name: {"up": True, "carrier": True, "addresses": [f"10.0.{half}.{number}/24"], "rdma": rdma_name(name)}
                for half, name in enumerate(PORTS[0])
            }
        return facts

    return make
