"""Run the kernel check and the drift module on an installed lock. Arguments: an aarch64 Python, the venv, the lock."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import ansible
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import lockfile


def module(python, name, **arguments):
    """Run a module in that Python, which sees Ansible and this collection but no other package."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "ansible").symlink_to(Path(ansible.__file__).parent)
        done = subprocess.run(
            [python, "-BPm", f"ansible_collections.gb10.cluster.plugins.modules.{name}"],
            input=json.dumps({"ANSIBLE_MODULE_ARGS": arguments}),
            env={"PYTHONPATH": f"{scratch}:collections"},
            capture_output=True,
            text=True,
            check=False,
        )
    assert done.returncode == 0, f"{name} failed: {done.stdout}{done.stderr}"
    return json.loads(done.stdout)


def check_python(python):
    ask = "import platform; print(platform.machine(), platform.python_version())"
    found = subprocess.run([python, "-c", ask], capture_output=True, text=True, check=True).stdout.strip()
    assert found.startswith("aarch64 3.12."), f"{python} is {found}, and a Spark has aarch64 and Python 3.12"
    print(f"Python: {found}", flush=True)


def check_kernels(python, venv):
    report = module(python, "cuda_kernel_info", paths=[venv])
    assert report["ok"], report["problems"]
    assert any("/vllm/" in f"/{library['path']}" for library in report["libraries"]), "vLLM's kernels were not found"
    print(f"Kernel check: {report['scanned']} libraries, no problem, {len(report['notes'])} notes", flush=True)


def check_drift(python, venv, lock):
    report = module(python, "package_drift_info", venv=venv, lock=lock)
    assert report["ok"], report["differences"]
    assert report["packages"].keys() == lockfile.pins(Path(lock).read_text()).keys()
    print(f"Drift: {len(report['packages'])} packages as in the lock", flush=True)
    # Emulated, SHA-256 would take five minutes over these files.
    report = module(sys.executable, "package_drift_info", venv=venv, files=True)
    assert report["ok"], report["differences"]
    print("Drift, in this machine's own Python: every file as recorded", flush=True)


def main(python, venv, lock):
    check_python(f"{venv}/bin/python")
    check_kernels(python, venv)
    check_drift(python, venv, lock)


if __name__ == "__main__":
    main(*sys.argv[1:])
