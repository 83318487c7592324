"""One image in a registry that wants a login, another in an archive, and a recipe with a mod for the first."""

from pathlib import Path

from lab import Lab, docker
from lab.owner import Owner

lab = Lab()
docker.install(lab)
first = ['ENTRYPOINT ["vllm", "serve"]', "ENV PATH=/root/venv/bin:/usr/bin FROM_IMAGE=yes"]
docker.make_image(lab, "first", "/root/venv", ["vllm==0.31.0", "ray"], first)
reference = docker.publish(lab, "first", "lab/vllm:latest")
(lab.mirror.registry / ".login").write_text("owner:open-sesame")
login = f"docker login --username owner --password-stdin {docker.REGISTRY}"
lab.exec("spark1", "sh", "-c", f"usermod -aG docker owner && sudo -Hu owner {login}", stdin="open-sesame")

docker.make_image(lab, "second", "/opt/engine", ["vllm==0.32.0"], ['ENTRYPOINT ["/enter.sh"]'])
lab.exec("spark1", "sh", "-ec", "docker save second | gzip -1 >/srv/second.tar.gz")

Owner(lab).set(
    spark_runtime="container",
    spark_image=reference,
    spark_model=None,
    spark_recipe=str(Path(__file__).resolve().parent / "recipe/tiny.yaml"),
    spark_recipe_consent=True,
    spark_env={"LAB_TOKEN": "a-secret-of-the-owner"},
)
