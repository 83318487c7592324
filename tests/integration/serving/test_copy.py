"""The copy between nodes, tried with a second model that is staged beside the served one."""

import hashlib
import json
import shlex

MODEL = "lab/odd-names"
MIB = 2**20
BIG = "model.safetensors"
CORRUPT, CORRUPT_AND_SHORT, TOO_LONG = "with space.txt", "shard[1].txt", "sub folder/deeper/[a] b*.txt"
CONFIG = {"model_type": "llama", "num_attention_heads": 8, "num_hidden_layers": 8, "hidden_size": 512}
# `shard1.txt` is what `shard[1].txt` would match as a wildcard.
SIZES = {BIG: 32 * MIB, CORRUPT: 5000, CORRUPT_AND_SHORT: 5000, TOO_LONG: 5000, "shard1.txt": 5000}
SIZES |= {"-dash.txt": 10, "#hash.txt": 10, ";semicolon.txt": 10, "größe.txt": 10, "sub folder/empty": 0}
FILES = {name: hashlib.shake_128(name.encode()).digest(size) for name, size in SIZES.items()}
FILES["config.json"] = json.dumps(CONFIG).encode()
CHECKSUMS = {name: hashlib.sha256(data).hexdigest() for name, data in FILES.items()}
PLAYBOOK = [{"hosts": "spark", "become": True, "gather_facts": False, "roles": ["gb10.cluster.model"]}]


def checksums(owner, folder):
    lines = owner.sh(
        "spark2", f"cd {folder} && find . -type f ! -name 'gb10-*.json' ! -name .gb10-lock -exec sha256sum {{}} +"
    )
    return {name: checksum for checksum, name in (line.split("  ./", 1) for line in lines.splitlines())}


def received(owner):
    links = json.loads(owner.sh("spark2", "ip -json -stats link"))
    return sum(link["stats64"]["rx"]["bytes"] for link in links if link["mtu"] == 9000)


def test_files_of_any_name_arrive_over_the_fabric_and_a_damaged_copy_is_mended(lab, owner, tmp_path):
    for name, data in FILES.items():
        path = lab.mirror.hub / MODEL / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    playbook = tmp_path / "model.yml"
    playbook.write_text(json.dumps(PLAYBOOK))
    folders = "/var/lib/gb10/models/lab--odd-names-*"

    def stage():
        before = received(owner)
        owner.play(str(playbook), "-e", f"spark_model={MODEL}")
        return received(owner) - before

    assert stage() > 32 * MIB
    assert checksums(owner, folders) == CHECKSUMS
    assert {request.client for request in lab.mirror.requests(MODEL)} == {lab.address("spark1")}

    damage = [
        f"truncate --size={24 * MIB} {BIG}",
        f"head -c 5000 /dev/zero > {shlex.quote(CORRUPT)}",
        f"head -c 2000 /dev/zero > {shlex.quote(CORRUPT_AND_SHORT)}",
        f"echo more >> {shlex.quote(TOO_LONG)}",
    ]
    owner.sh("spark2", " && ".join([f"cd {folders}", *damage]))
    assert 8 * MIB < stage() < 16 * MIB, "the half-copied file has to resume"
    assert checksums(owner, f"{folders}[0-9a-f][0-9a-f][0-9a-f]") == CHECKSUMS
    assert checksums(owner, f"{folders}.changed").keys() == {CORRUPT, CORRUPT_AND_SHORT, TOO_LONG}

    for node in lab.nodes:
        assert owner.sh(node, "ss --no-header --listening --tcp sport = :8873") == ""
        assert owner.processes(node, "--exact rsync") == []
        assert owner.sh(node, "find /run/gb10 -type f -path '*/share/*' -o -type f -path '*/jobs/*'") == ""
