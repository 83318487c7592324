"""Hugging Face's own client, run from the lab's LAN against its mirror."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

from lab.cluster import Lab


def environment(hub: str, home: Path, xet: bool = True) -> dict[str, str]:
    """Return the variables that keep the client to one Hub, with `home` for what is usually ~/.cache/huggingface."""
    quiet = ("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_UPDATE_CHECK", "HF_HUB_DISABLE_PROGRESS_BARS")
    return {"HF_ENDPOINT": hub, "HF_HOME": str(home), "HF_HUB_DISABLE_XET": str(int(not xet))} | dict.fromkeys(
        quiet, "1"
    )


def hf_download(lab: Lab, model: str, home: Path, xet: bool = True) -> None:
    """Run `hf download`. Without `xet` it fetches each file over plain HTTP."""
    env = [f"{name}={value}" for name, value in environment(lab.mirror.url, home, xet).items()]
    program = str(Path(sys.executable).with_name("hf"))
    subprocess.run(lab.on_lan("env", "-i", *env, program, "download", model), check=True, capture_output=True)


def install_cache(lab: Lab, home: Path, node: str, login: str) -> str:
    """Give a node's user what `hf_download` has fetched, and return the folder there."""
    archive, folder = io.BytesIO(), f"/home/{login}/.cache/huggingface"
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(home / "hub", "hub")
    script = f"mkdir -p {folder} && tar -x -C {folder} && chown -hR {login}: /home/{login}/.cache"
    subprocess.run(lab.command(node, "sh", "-c", script), input=archive.getvalue(), check=True)
    return folder
