"""Models of random bytes, and the product's own staging jobs, for the benchmarks about weights."""

import json
import os
from pathlib import Path

from lab.image import LOGIN
from lab.owner import Owner

MODELS = "/var/lib/gb10/models"
PLAYBOOKS = Path(__file__).with_name("playbooks")
CONFIG = {"model_type": "llama", "num_attention_heads": 8, "num_hidden_layers": 8, "hidden_size": 512}

# These run on a node and call the installed gb10-node as the roles' modules do.
_PRELUDE = """
import json, sys, time
sys.path.insert(0, "/opt/gb10/bin/gb10-node")
from gb10_node.base import jobs
from gb10_node.transfer import share
given = json.load(sys.stdin)
"""
_MODEL_JOB = """
started = time.monotonic()
jobs.start("model", given["spec"], given["downloads"])
while jobs.status("model")["state"] == "running" and time.monotonic() - started < 900:
    time.sleep(0.02)
print(time.monotonic() - started)
sys.exit(None if jobs.status("model")["state"] == "done" else str(jobs.outcome("model")))
"""


def on_node(owner: Owner, node: str, code: str, **given: object) -> str:
    return owner.lab.exec(node, "python3", "-c", _PRELUDE + code, stdin=json.dumps(given)).stdout


def model_job(owner: Owner, node: str, spec: object) -> float:
    """Run the model role's job on a node, and return its seconds."""
    downloads = {"env": {"HF_ENDPOINT": owner.lab.mirror.url}, "hf_token": None}
    return float(on_node(owner, node, _MODEL_JOB, spec=spec, downloads=downloads))


def publish(owner: Owner, name: str, mebibytes: int, shards: int) -> None:
    """Put a model of random bytes on the mirror, which hashes it now and not while it is timed."""
    (folder := owner.lab.mirror.hub / name).mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(CONFIG))
    for shard in range(1, shards + 1):
        with (folder / f"model-{shard:05}-of-{shards:05}.safetensors").open("wb") as stream:
            stream.writelines(os.urandom(2**20) for _ in range(mebibytes // shards))
    owner.lab.exec("lan", "curl", "--silent", "--fail", f"{owner.lab.mirror.url}/api/models/{name}")
    os.sync()


def stage(owner: Owner, name: str, with_fabric: bool = False) -> None:
    """Bring a model to every node with the roles."""
    for playbook in ("fabric.yml", "model.yml")[not with_fabric :]:
        owner.play(str(PLAYBOOKS / playbook), "-e", f"spark_model={name}")


def fabric_addresses(owner: Owner, node: str) -> list[str]:
    links = json.loads(owner.sh(node, "ip -4 -json address"))
    return sorted(entry["local"] for link in links if link["mtu"] == 9000 for entry in link["addr_info"])


def rsync_from(owner: Owner, source: str, receiver: str) -> str:
    """Let a node log in to another over the fabric, and return the start of an rsync command that copies from there."""
    key = owner.sh(receiver, "ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519; cat /root/.ssh/id_ed25519.pub")
    owner.sh(source, f"echo '{key}' >> /home/{LOGIN}/.ssh/authorized_keys")
    login = f"{LOGIN}@{fabric_addresses(owner, source)[0]}"
    owner.sh(receiver, f"ssh -o StrictHostKeyChecking=accept-new {login} true")
    return f"rsync -a {login}:"
