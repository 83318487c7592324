"""Install a pair in a folder, damage each of its files in turn, and print what the next run makes of that.

The node code and the plan are the product's. systemd, HAProxy, rsync, the installer and the hardware are stand-ins.
Modules copy `paths` when imported, hence a process; the node whose turn it is has the folder that they point at.
"""

import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from read_node import moved

ROOT = Path(sys.argv[1])
vars(paths).update(moved({name: value for name, value in vars(paths).items() if name.isupper()}))

from ansible_collections.gb10.cluster.plugins.module_utils._node.watchdog import places

vars(places).update(moved({n: v for n, v in vars(places).items() if isinstance(v, Path) and ROOT not in v.parents}))

from ansible_collections.gb10.cluster.plugins.module_utils._node.base import credentials, jobs, store
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import damage, observe
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import deployment, history, kinds, stopping
from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway import gateway_setup, routing
from ansible_collections.gb10.cluster.plugins.module_utils._node.model import model_job
from ansible_collections.gb10.cluster.plugins.module_utils._node.model.model_filling import CHANGED
from ansible_collections.gb10.cluster.plugins.module_utils._node.network import network_backup
from ansible_collections.gb10.cluster.plugins.module_utils._node.release import release
from ansible_collections.gb10.cluster.plugins.module_utils._node.rollout import records
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import unit_names
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import artifact
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, lock_files
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import keys, mending, offline_facts, plan

NAMES = ("spark1", "spark2")
WEIGHTS = {
    "config.json": '{"num_attention_heads": 8, "num_hidden_layers": 8, "hidden_size": 512}',
    "model.safetensors": "weights" * 20,
}
LOCK = f"vllm==0.34.0 \\\n    --hash=sha256:{'a' * 64}\n"
PROGRAM = b"#!/usr/bin/python3\nPK\5\6" + bytes(18)  # an archive without members
VARIABLES = {"spark_model": str(ROOT.with_name("weights")), "spark_nccl_source": "wheel", "spark_fp8_fallback": "no"}
SETTINGS = loading.load({name: {"spark_node": number, **VARIABLES} for number, name in enumerate(NAMES, 1)})
LOCKS = lock_files.read_locks(SETTINGS)
CONCERNS = [concern for concern in plan.CONCERNS if concern != "firewall"]
ENV = {"SOME_TOKEN": "the-owners"}
world = SimpleNamespace(node=None, active=set(), started=[], facts=offline_facts.facts(SETTINGS))


@contextmanager
def on(name):
    world.node = name
    ROOT.with_name(name).rename(ROOT)
    try:
        yield
    finally:
        ROOT.rename(ROOT.with_name(name))


def each():
    for name in NAMES:
        with on(name):
            yield name


def start(unit, fingerprint=None):
    world.active.add((world.node, unit))
    world.started.append(unit)
    if unit not in (routing.UNIT, "gb10-router", "gb10-metrics"):
        mark = fingerprint or deployment.present(FIRST).fingerprint(unit)
        file = places.STARTED if unit == places.UNIT else deployment.started_file(FIRST, unit)
        file.parent.mkdir(exist_ok=True)
        store.write_json(file, {"fingerprint": mark})


def show(units):
    on_and_off = {True: ("active", "enabled"), False: ("inactive", "disabled")}
    states = {unit: on_and_off[(world.node, unit) in world.active] for unit in units}
    return {unit: {"ActiveState": a, "UnitFileState": e, "NRestarts": "0"} for unit, (a, e) in states.items()}


def execute(argv, **_):
    if argv[0] == "cp":
        shutil.copyfile(*argv[-2:])
    elif argv[:2] == ["systemctl", "restart"] or argv[:3] == ["systemctl", "enable", "--now"]:
        for unit in (word for word in argv[2:] if word != "--now"):
            start(unit)
    elif argv[:3] == ["systemctl", "disable", "--now"]:
        world.active -= {(world.node, unit) for unit in argv[3:]}
    return subprocess.CompletedProcess(argv, 0, "", "")


def rsync(address, remote, target, *_):
    kind, _, name = remote.partition("/")
    peer = ROOT.with_name(next(name for name in NAMES if name != world.node))
    shutil.copy(peer / paths.ARTIFACTS[kind].relative_to(ROOT) / name, target)
    return subprocess.CompletedProcess([], 0, "", "")


def download(job, step, installed):
    folder = artifact.folder_of(step)
    artifact.unseal(folder)
    for name in ("resolved.txt", "requirements.txt"):
        store.write_bytes(folder / name, LOCK.encode())
    files = artifact.measure(folder, ["requirements.txt"])
    artifact.seal(folder, files, {"lock_sha256": files["requirements.txt"]["sha256"]})


def install_wheels(job, source, folder):
    store.remove(folder)
    for name in ("venv/bin/python", "venv/lib/python3/site-packages"):
        (folder / name).mkdir(parents=True)
    shutil.copy(source / "requirements.txt", folder)


def network(api_address=None):
    files = {"netplan": store.read_text(paths.NETPLAN), "sysctl": store.read_text(paths.SYSCTL)}
    return world.facts[world.node]["network"] | files


def haproxy(_):
    return SimpleNamespace(running=lambda: (world.node, routing.UNIT) in world.active, current=lambda: None, every=list)


STAND_INS = {
    "base.process.subprocess.run": execute,
    "base.store.os.fsync": lambda _: None,
    "base.store.shutil.chown": lambda *_, **__: None,
    "base.systemd.show": show,
    "engine.deployment.started_file": lambda _, unit: ROOT / f"run/gb10-{unit}/started.json",
    "engine.rank_processes.processes": lambda *_: [],  # /proc shows the ranks of any lab that runs beside this
    "gateway.routing.has_user": lambda: True,
    "gateway.routing.is_loaded": lambda: True,
    "gateway.routing.Master": haproxy,
    "gateway.gateway_setup.Master": haproxy,
    "host.safeguards.volatile_journal": lambda: None,
    "network.firewall.loaded_rules": lambda: None,
    "host.ports.has_ipv6": lambda: True,
    "host.ports.other_holder": lambda *_: "",
    "base.api.is_local": lambda _: True,
    "transfer.peer_copy._rsync": rsync,
    "release.packages.download": download,
    "release.release._install": install_wheels,
    "drift.package_drift.inspect": lambda *_, **__: {"differences": []},
    "base.observe_host.observe": lambda _: world.facts[world.node]["host"],
    "network.observe_network.observe": network,
}


def stage(made):
    """A node that copies comes after the one that it copies from."""
    for job, work in (("release", release.stage), ("model", model_job.stage)):
        specs = {name: node.jobs[job] for name, node in made.nodes.items() if job in node.jobs}
        for name in sorted(specs, key=lambda name: bool(specs[name].get("packages", specs[name].get("model"))["from"])):
            with on(name):
                work(jobs.Job(job, specs[name], {"env": {}}))


def services(made):
    fresh = {name: os.urandom(16).hex() for name in ("api_key", "engine_key", "ray_token", "seed")}
    asked = {"fresh": fresh, "rotate": [], "cluster": NAMES}
    held = {name: {"held": credentials.held(), "running": deployment.running(FIRST), **asked} for name in each()}
    for name in each():
        credentials.write(keys.choose(SETTINGS, held).for_nodes(), False)
        setup = made.setup[name]
        for path, text in setup.writes.items():
            Path(path).write_text(text)
        if setup.gateway:
            gateway_setup.apply(
                setup.gateway["config"], 8000, setup.gateway["rules"], None, False, {}, setup.gateway["routes"]
            )
        for unit, state in setup.starts.items():
            if state == "restarted" or (name, unit) not in world.active:
                start(unit, setup.watchdogs.get(unit))


def activate(made):
    units = unit_names.UNITS
    wanted = {name: deployment.planned(FIRST, made.first.nodes[name].deployment, units, ENV) for name in each()}
    found = {name: deployment.compare(FIRST, wanted[name], units) for name in each()}
    accepted = records.accepted({name: {"history": history.summary(FIRST, wanted[name])} for name in each()})
    restart = made.changes_fabric or any(compared["stale"] for compared in found.values())
    for name in each():
        if restart:
            stopping.stop(FIRST, units)
        if restart or found[name]["changed"]:
            deployment.switch(FIRST, wanted[name], units)
        deployment.start(FIRST, units)
        if not accepted:
            history.accept(FIRST, {"id": "first", "generation": 1, "base": None, "speed": None})
        if name == made.head:
            routing.admit(FIRST, {name: "192.168.100.10:8871"})
            kinds.note("model", kinds.KINDS["chat"])


def run():
    """Take the steps of site.yml, and return what it says beforehand."""
    request = plan.request(SETTINGS, plan.CONCERNS)
    facts = {name: observe.observe(request, {}, name == NAMES[0], envs={"": ENV}) for name in each()}
    for name, found in facts.items():
        found["heard"] = world.facts[name]["heard"]
    made = plan.make(SETTINGS, facts, LOCKS, CONCERNS, hashlib.sha256(PROGRAM).hexdigest())
    said = [*(one for one in made.findings if one.status == "fail"), *mending.findings(SETTINGS, facts, made)]
    for name in each():
        damage.mend()
        for folder in made.setup[name].folders:
            Path(folder).mkdir(parents=True, exist_ok=True)
        if made.setup[name].program:
            paths.RUNTIME.write_bytes(PROGRAM)
        for restored in mending.recalled(SETTINGS, facts)[name]:
            history.accept(FIRST, restored["record"])
        for path, text in (made.nodes[name].fabric_change or {"files": {}})["files"].items():
            store.write_bytes(Path(path), text.encode())
        for interface, address in made.nodes[name].interfaces.items():
            world.facts[name]["network"]["interfaces"][interface].update(addresses=[address], mtu=9000)
    stage(made)
    services(made)
    activate(made)
    for _ in each():
        damage.refresh_spare_copies()
    return said


def contents():
    """Read every file of the pair but logs, the jobs' progress, empty locks, spare copies, and what mending keeps."""
    skipped = (paths.LOGS, paths.STATUS, paths.SPARES)
    return {
        (name, path): path.read_bytes()
        for name in each()
        for path in sorted(ROOT.rglob("*"))
        if path.is_file()
        and path.name != paths.FOLDER_LOCK
        and CHANGED not in path.parent.name
        and not set(skipped) & set(path.parents)
    }


def served():
    """Return what the units, the watchdog and the commands read."""
    return [
        (
            deployment.present(FIRST),
            credentials.read() | {"env": credentials.env(FIRST)},
            routing.settings(),
            routing.addresses(FIRST),
            history.records(FIRST),
        )
        for _ in each()
    ]


def spoil(path, kind, chance):
    data = path.read_bytes()
    if kind == "truncated":
        data = data[: chance.randrange(1, len(data.rstrip()))]
    elif kind == "wrong type" and data.startswith(b"{") and path.name != "config.json":
        document = json.loads(data)
        key = chance.choice(sorted(document))
        data = json.dumps(document | {key: [[]] if isinstance(document[key], int | float) else 7}).encode()
    else:
        data = b"[]" * (kind == "wrong type")
    path.write_bytes(data)


def install_pair():
    ROOT.with_name("weights").mkdir()
    for name, text in WEIGHTS.items():
        (ROOT.with_name("weights") / name).write_text(text)
    for name in NAMES:
        ROOT.with_name(name).mkdir()
    for _ in each():
        for folder in (paths.UNITS, paths.NETPLAN.parent, paths.SYSCTL.parent):
            folder.mkdir(parents=True)
    run()
    with on(NAMES[0]):
        network_backup.keep({str(ROOT / "theirs.yaml"): None})


def trial(name, path, kind, spares, chance):
    before, readings = contents(), spares and served()
    world.started = []
    for node in each():
        if not spares:
            shutil.rmtree(paths.SPARES)
        if node == name:
            spoil(path, kind, chance)
    unmoved = spares and served() == readings
    said = [f"{one.node} {one.message}".replace(str(path), "FILE") for one in run()]
    after = contents()
    return {
        "case": [name, f"/{path.relative_to(ROOT)}", kind],
        "spares": spares,
        "said": said,
        "serves as before": unmoved,
        "differing": sorted(key[1].name for key in {*before, *after} if before.get(key) != after.get(key)),
        "left": [found["path"] for _ in each() for found in damage.find()],
        "restarted": sorted(set(world.started)),
        "way back": len(records.accepted({node: {"history": history.summary(FIRST, None)} for node in each()})),
    }


def main():
    for target, stand_in in STAND_INS.items():
        patch(f"{paths.__package__.removesuffix('.schema')}.{target}", stand_in).start()
    install_pair()
    chance, active, results = random.Random(int(sys.argv[2])), set(world.active), []
    for name in NAMES:
        ROOT.with_name(name).rename(ROOT.with_name(f"{name}.whole"))

    def restore():
        world.active = set(active)
        for name in NAMES:
            store.remove(ROOT.with_name(name))
            shutil.copytree(ROOT.with_name(f"{name}.whole"), ROOT.with_name(name), symlinks=True)

    restore()
    for name, path in contents():
        for spares in (True, False):
            if results and results[-1]["differing"]:  # otherwise the last run has left the pair as it was
                restore()
            results.append(trial(name, path, chance.choice(("empty", "truncated", "wrong type")), spares, chance))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
