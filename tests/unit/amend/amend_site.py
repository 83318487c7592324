"""A small installed vLLM, and a git checkout of it to make real diffs from."""

import base64
import hashlib
import subprocess

from ansible_collections.gb10.cluster.plugins.module_utils._node.release import post_install

LINES = "".join(f"line_{number} = {number}\n" for number in range(30))
FILES = {"vllm/__init__.py": "", "vllm/core.py": LINES, "vllm/old.py": "old = 1\n"}
SOUND = {"problems": []}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            (root / name).unlink()
        else:
            (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def install(venv, files):
    site = venv / "lib/python3.12/site-packages"
    write(site, files)
    record = ""
    for name in files:
        data = (site / name).read_bytes()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(data)}\n"
    write(site / "vllm-1.0.dist-info", {"RECORD": record, "METADATA": "Name: vllm\nVersion: 1.0\n"})
    return site


def tree(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def git(root, *arguments):
    command = ["git", "-C", root, "-c", "user.name=Owner", "-c", "user.email=owner@example.org", *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout.decode()


def history(root, *commits):
    root.mkdir()
    git(root, "init", "-q")
    for files in (FILES, *commits):
        write(root, files)
        git(root, "add", "-A")
        git(root, "commit", "-qm", "Change it\n\n--- not a file\n+ not a line")
    return root


def apply(site, *texts, setting="auto", kernels=SOUND, **more):
    diffs = [{"name": f"{number}.diff", "text": text} for number, text in enumerate(texts, 1)]
    return post_install.apply(site, {"diffs": diffs, "fp8_fallback": setting, **more}, kernels)
