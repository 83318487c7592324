"""Real Docker serves real Ray and real vLLM across a pair. It takes 30 GB of disk."""

import pytest

from lab.engines.real import VERSIONS
from lab.situations import docker
from lab.starts import Bare, Made


def serve_an_image_that_only_the_head_has(owner):
    docker.install(owner.lab)
    changes = ['ENTRYPOINT ["vllm", "serve"]', "ENV PATH=/opt/venv/bin:/usr/bin"]
    requirements = [f"vllm=={VERSIONS[-1]}", "ray"]
    docker.make_image(owner.lab, "real", "/opt/venv", requirements, changes, owner.get("spark_package_overrides"))
    owner.set(spark_runtime="container", spark_image="real", spark_package_overrides=None)
    owner.play()


pytestmark = pytest.mark.starts_from(Made(Bare(engine="real"), serve_an_image_that_only_the_head_has))


@pytest.mark.leaves_as_found
def test_the_real_engine_answers_from_containers_on_both_nodes(owner):
    assert "Paris" in owner.ask(seconds=300)
    for node, name in (("spark1", "gb10-ray-head"), ("spark2", "gb10-ray-worker")):
        assert owner.deployment(node)["version"] == "0.32.0+cpu"
        assert "ray::RayWorker" in owner.sh(node, f"docker top {name} -o pid,args")


def test_stop_leaves_no_container_and_no_rank(owner, lab):
    owner.play("stop.yml")
    for node in lab.nodes:
        assert owner.sh(node, "docker ps --all --quiet") == ""
        assert owner.processes(node, "-u gb10 -f 'vllm|VLLM|ray'") == []
