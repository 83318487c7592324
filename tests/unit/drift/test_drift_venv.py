import base64
import hashlib
import json
import os
import subprocess
import sys

import pytest
import yaml
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import store
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import observe_software
from ansible_collections.gb10.cluster.plugins.module_utils._node.drift import package_drift
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.modules import package_drift_info

SITE = "lib/python3.12/site-packages"
HASH = " \\\n    --hash=sha256:" + "a" * 64


@pytest.fixture
def venv(tmp_path):
    folder = tmp_path / "r1/venv"
    (folder / SITE).mkdir(parents=True)
    (folder / "lib64").symlink_to("lib")
    (folder / "pyvenv.cfg").write_text("version = 3.12.3\n")
    return folder


def install(venv, name, version, files=None):
    info = venv / SITE / f"{name}-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n\nVersion: 0\n")
    rows = ["__pycache__/gone.pyc,,"]
    for path, content in (files or {}).items():
        (venv / SITE / path).write_bytes(content)
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        rows.append(f'"{path}",sha256={digest},{len(content)}')
    (info / "RECORD").write_text("\n".join(rows))
    return info


def kinds(result):
    assert result["ok"] == (not result["differences"])
    return [(found["package"], found["kind"]) for found in result["differences"]]


def ask(**given):
    return package_drift_info.work({"venv": None, "lock": None, "files": False, "peer_packages": None, **given}, True)


def test_each_kind_of_package_difference_is_named(venv, tmp_path):
    for name, version in [("a", "2"), ("c", "1"), ("d", "1"), ("d", "1.0"), ("pip", "24"), ("Ty.Po_x", "1.0.0RC1")]:
        install(venv, name, version)
    (install(venv, "e", "1") / "direct_url.json").write_text(json.dumps({"dir_info": {"editable": True}}))
    (install(venv, "f", "1") / "METADATA").unlink()
    (venv / SITE / "g.egg-link").write_text(f"{tmp_path}\n.")
    (venv / SITE / "h-3.egg-info").write_text("Name: h\nVersion: 3\n")
    result = package_drift.inspect(
        venv, "\ufeffa==1\r\nb==1\r\nd==1\r\n-e /src/e\r\nty-po-x==1.0rc1\r\nh @ file:///h\r\n"
    )
    assert kinds(result) == [
        *[("a", "changed"), ("b", "missing"), ("c", "extra"), ("d", "duplicate")],
        *[("e", "editable"), ("f", "extra"), ("f", "unreadable"), ("g", "editable")],
    ]
    assert result["python"] == "3.12.3"


@pytest.mark.parametrize(
    ("marker", "applies"),
    [
        ("python_version >= '3.9'", True),
        ("python_full_version < '3.12'", False),
        ("python_full_version == '3.12.*' and os_name != 'nt'", True),
        ("(sys_platform == 'win32' or os_name == 'posix') and python_version ~= '3.10'", True),
        ("sys_platform == 'darwin' or sys_platform not in 'linux cygwin'", False),
    ],
)
def test_markers_decide_whether_a_pin_counts(venv, marker, applies):
    assert kinds(package_drift.inspect(venv, f"a==1 ; {marker}{HASH}")) == [("a", "missing")] * applies


def test_a_local_suffix_passes_only_where_the_locks_hashes_chose_it(venv):
    install(venv, "torch", "2.9.0+cu130")
    assert package_drift.inspect(venv, f"torch==2.9.0{HASH}")["ok"]
    for lock, since_ns in [("torch==2.9.0", None), (f"torch==2.9.0+cpu{HASH}", None), (f"torch==2.9.0{HASH}", 1)]:
        assert kinds(package_drift.inspect(venv, lock, since_ns=since_ns)) == [("torch", "changed")]


def test_files_are_checked_against_any_of_their_owners(venv):
    install(venv, "a", "1", {"both.py": b"a", "a,1.py": b"one", "gone.py": b""})
    install(venv, "b", "1", {"both.py": b"b"})
    assert package_drift.inspect(venv, files=True)["ok"]
    edited = venv / SITE / "a,1.py"
    edited.write_bytes(b"two")
    os.utime(edited, (0, 0))
    (venv / SITE / "gone.py").unlink()
    assert package_drift.inspect(venv)["ok"]
    assert kinds(package_drift.inspect(venv, since_ns=edited.stat().st_ctime_ns)) == [("a", "deleted"), ("a", "edited")]
    assert kinds(package_drift.inspect(venv, since_ns=edited.stat().st_ctime_ns + 1)) == [("a", "deleted")]


def test_a_library_that_its_wheel_recorded_wrongly_is_not_an_edit(venv):
    record = install(venv, "a", "1", {"a.so": b"ELF"}) / "RECORD"
    library = venv / SITE / "a.so"
    library.write_bytes(b"ELF, patched")
    os.utime(library, (1, 1))
    assert package_drift.inspect(venv, files=True)["ok"]
    assert kinds(package_drift.inspect(venv, since_ns=1)) == [("a", "edited")]
    os.utime(record, (0, 0))
    assert kinds(package_drift.inspect(venv, files=True)) == [("a", "edited")]


def test_system_packages_satisfy_the_lock_and_are_never_extra(venv, tmp_path):
    install(tmp_path / "r1/venv", "a", "1")
    other = tmp_path / "other"
    (other / SITE).mkdir(parents=True)
    (other / "pyvenv.cfg").write_text(f"home = {venv}/bin\ninclude-system-site-packages = true\n")
    assert package_drift.inspect(other, "a==1")["ok"]
    assert package_drift.inspect(other, "")["ok"]


def test_the_module_reads_the_current_release_with_its_receipt(venv, tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "RELEASES", tmp_path)
    with pytest.raises(NodeError, match="no current release"):
        ask()
    install(venv, "nccl", "1", {"libnccl.so": b"wheel"})
    store.link(venv / SITE / "libnccl.so", tmp_path / "build")
    (venv.parent / observe_software.paths.PACKAGE_LOCK).write_text("nccl==1\n")
    store.write_json(venv.parent / paths.RECEIPT, {"replaced": [f"{SITE}/libnccl.so"]})
    (tmp_path / "current").symlink_to("r1")
    assert ask(files=True)["ok"]
    assert kinds(ask(peer_packages={"NCCL": "1+x"})) == [("nccl", "changed")]
    store.write_bytes(venv / SITE / "libnccl.so", b"wheel")
    assert kinds(ask()) == [("nccl", "reverted")]


def test_bad_input_is_explained(venv, tmp_path):
    with pytest.raises(NodeError, match="not a Python environment"):
        ask(venv=str(tmp_path))
    with pytest.raises(NodeError, match="cannot be read"):
        ask(venv=str(venv), lock=str(tmp_path / "none"))
    with pytest.raises(NodeError, match="'a>=1' names no exact version"):
        package_drift.inspect(venv, store.decode("a>=1".encode("utf-16")))


def test_the_documented_options_are_the_modules():
    options = yaml.safe_load(package_drift_info.DOCUMENTATION)["options"]
    specs = {name: {k: v for k, v in option.items() if k != "description"} for name, option in options.items()}
    assert specs == package_drift_info.ARGUMENTS


def test_what_is_particular_to_a_machine_stays_out():
    assert observe_software.boot_options("BOOT_IMAGE=/v root=UUID=1 ro kho=off\n") == ["kho=off", "ro"]
    assert observe_software.dgx_os('DGX_OTA_VERSION="7.3"\nDGX_SERIAL_NUMBER="1"\nDGX_OTA_VERSION="7.4"\n') == "7.4"


def test_a_process_is_compared_with_its_stored_arguments(tmp_path):
    (tmp_path / "vllm").write_text("print(flush=True); input()")
    argv = [str(tmp_path / "vllm"), "serve", "--hf-token", "hush"]
    with subprocess.Popen([sys.executable, *argv], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        same, other = (observe_software.process(FIRST, str(child.pid), stored) for stored in (argv, argv[:2]))
        child.communicate(b"\n")
    assert (same["as_stored"], other["as_stored"]) == (True, False)
    assert "hush" not in json.dumps(same)
