import json
import os
import signal
import subprocess
import tarfile
import threading

import pytest

from lab.owner import eventually

SECRET_FILES = "/etc/gb10/api-key /etc/gb10/engine-key /etc/gb10/ray-token"
SERIAL = "1983925004711"
DROP_IN = "/run/systemd/system/ray-worker.service.d"


def note(owner, node, script):
    """Log something under a unit of ours."""
    owner.lab.exec(node, "systemd-run", "--quiet", "--wait", "--collect", "--unit=gb10-note", "sh", "-c", script)


def whole(result):
    return json.loads(result.output)


@pytest.mark.leaves_as_found
def test_logs_and_status_go_on_through_a_power_cut_and_the_doctor_remembers_it(lab, owner, undo, tmp_path):
    owner.sh("spark2", f"echo 'DGX_SERIAL_NUMBER=\"{SERIAL}\"' >> /etc/dgx-release")
    undo(owner.sh, "spark2", f"sed -i /{SERIAL}/d /etc/dgx-release")
    secrets = [owner.sh("spark1", f"cat {path}") for path in SECRET_FILES.split()]
    run, output = os.urandom(4).hex(), []
    note(owner, "spark2", f"grep -h . {SECRET_FILES} /etc/dgx-release; echo this is {SERIAL}; echo {run} 1")
    follower = owner.start("gb10", "logs", "-i", str(lab.inventory), "--follow", "--json", "--unit", "gb10-note")
    undo(follower.kill)
    threading.Thread(target=lambda: [output.append(line) for line in follower.stdout], daemon=True).start()

    def seen():
        lines = [json.loads(line) for line in output if line.startswith("{")]
        return [(line["node"], int(line["message"][9:])) for line in lines if line["message"].startswith(run)]

    eventually(seen)
    note(owner, "spark1", f"echo {run} 2")
    note(owner, "spark2", f"echo {run} 3; sleep 0.2")
    lab.poweroff("spark2", hard=True)
    try:
        status = whole(owner.gb10("status", "--json", fails=True))
    finally:
        lab.poweron("spark2")
    assert (status["state"], status["nodes"]["spark2"]["reachable"]) == ("unknown", False)
    assert status["nodes"]["spark1"]["model"] == "lab/tiny-chat"
    note(owner, "spark2", f"echo {run} 4")
    eventually(lambda: ("spark2", 4) in seen(), 120)
    os.killpg(follower.pid, signal.SIGINT)
    assert follower.wait() == 0
    assert seen() == [("spark2", 1), ("spark1", 2), ("spark2", 3), ("spark2", 4)]
    assert (
        subprocess.run(["pgrep", "-f", f"gb10.cluster._logs.*{lab.inventory}|{lab.inventory}.*_logs"]).returncode == 1
    )
    eventually(lambda: not owner.processes("spark1", "-f '^/usr/bin/python3[.0-9]*$'"), 30)

    assert "Paris" in eventually(owner.ask, 180)
    report = whole(owner.gb10("doctor", "--json", "--bundle", str(tmp_path), fails=None))
    assert (report["state"], report["source"] or "checks") == ("serving", "checks")
    assert (report["last_incident"]["node"], report["last_incident"]["source"]) == ("spark2", "previous boot")
    with tarfile.open(report["bundle"]) as archive:
        files = {entry.name: archive.extractfile(entry).read().decode() for entry in archive}
    assert "this is ********" in files["gb10-doctor/spark2/previous-boot/gb10-note.log"]
    assert json.loads(files["gb10-doctor/report.json"])["format"] == 1
    assert not [secret for secret in [*secrets, SERIAL] if secret in "".join(files.values())]
    assert not [secret for secret in secrets if secret in "".join(output)]


@pytest.mark.rare
def test_the_doctor_blames_the_workers_error_and_not_the_heads_consequences(owner, tmp_path):
    fault = "[Service]\\nEnvironment=FAKE_VLLM_FAULT=crash\\n"
    restart = "systemctl daemon-reload && systemctl restart --no-block ray-worker"  # the watchdog may cancel it
    owner.sh("spark2", f"mkdir -p {DROP_IN} && printf '{fault}' > {DROP_IN}/fault.conf && {restart}")
    try:
        journal = "journalctl -I -u ray-worker"
        eventually(lambda: "CUDA error" in owner.sh("spark2", journal), 120)
        run = owner.play("doctor.yml", "-e", f"spark_doctor_bundle={tmp_path}/b.tar.gz", fails=True)
    finally:
        owner.sh("spark2", f"rm {DROP_IN}/fault.conf && {restart}")
    assert "Where: spark2, ray-worker" in run.text.partition("The trouble:")[2][:40], run.output
    assert "CUDA error" in run.text.partition("First error:")[2].partition("Likely cause:")[0]
    assert run.changed == 0
    assert (tmp_path / "b.tar.gz").exists()
    assert "Paris" in eventually(owner.ask, 180)
