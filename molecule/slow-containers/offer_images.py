"""An image of the real engine, which only the head has."""

from lab import Lab, docker
from lab.engines.real import VERSIONS
from lab.owner import Owner

lab = Lab()
owner = Owner(lab)
docker.install(lab)
changes = ['ENTRYPOINT ["vllm", "serve"]', "ENV PATH=/opt/venv/bin:/usr/bin"]
requirements = [f"vllm=={VERSIONS[-1]}", "ray"]
docker.make_image(lab, "real", "/opt/venv", requirements, changes, owner.get("spark_package_overrides"))
owner.set(spark_runtime="container", spark_image="real", spark_package_overrides=None)
