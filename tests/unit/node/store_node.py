"""A node in a folder, on which the product's model job, move, pruning and teardown run. systemd is left out."""

import shutil
from pathlib import Path

from ansible_collections.gb10.cluster.plugins.module_utils._node.base import jobs
from ansible_collections.gb10.cluster.plugins.module_utils._node.model import (
    model_job,
    model_source,
    store_move,
    weight_store,
)
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.teardown import teardown
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import artifact

WEIGHTS, NESTED = "model.safetensors", "tokenizer/vocab.txt"


def files_of(model):
    """Return a model's files. All models share one of them, which the store links."""
    return {"config.json": b'{"of": "%b"}' % model.encode(), WEIGHTS: model.encode() * 500, NESTED: b"our words"}


class StoreNode:
    def __init__(self, root, monkeypatch):
        self.root, self.store = root.resolve(), None  # `store` is the inventory's spark_model_store
        for name, value in list(vars(paths).items()):
            if isinstance(value, Path):
                monkeypatch.setattr(paths, name, self.root / value.relative_to("/"))
        for kind, folder in paths.ARTIFACTS.items():
            monkeypatch.setitem(paths.ARTIFACTS, kind, self.root / folder.relative_to("/"))
        monkeypatch.setattr(teardown.services, "REMOVE", {})
        monkeypatch.setattr(teardown.fabric, "forget_backup", lambda: None)
        for name in ("run", "_our_uid", "_remove_units"):
            monkeypatch.setattr(teardown, name, lambda *_: None)
        monkeypatch.setattr("os.fsync", lambda _: None)
        monkeypatch.setattr(weight_store, "_unmounted", lambda _: None)
        self.default, self.disks = weight_store.default(), [self.root / "mnt/a", self.root / "mnt/b"]
        for disk in self.disks:
            disk.mkdir(parents=True)
        self.set_up()

    def set_up(self):
        for folder in (paths.ETC, paths.STATUS, paths.LOGS, self.default):
            folder.mkdir(parents=True, exist_ok=True)

    def move(self, store, settle=True):
        self.store = store and str(store)
        self.set_up()
        if weight_store.observe(self.store)["moves"]:
            store_move.stage(jobs.Job("store", {"path": self.store, "caches": []}, {}))
            if settle:
                store_move.settle()

    def describe(self, model):
        if not (source := self.root / "sources" / model).exists():
            for name, data in files_of(model).items():
                (source / name).parent.mkdir(parents=True, exist_ok=True)
                (source / name).write_bytes(data)
        wanted = {"name": str(source), "revision": "main", "draft": None, "files": {}}
        return model_source.describe(wanted, model_source.Access({}, True))

    def install(self, model):
        """Do what site.yml does for the weights, and return the model's folder."""
        self.move(self.store)
        described = self.describe(model)
        step = {"kind": "models", "id": described["id"], "from": None}
        model_job.stage(jobs.Job("model", {"model": step, "description": described}, {"env": {}}))
        assert artifact.is_ready(step)
        return artifact.folder_of(step)

    def prune(self):
        """Ask for every name in the store, as a wrong listing might."""
        return weight_store.prune([path.name for path in self.default.glob("*")])

    def uninstall(self, keep_models=False, others_stay=False, check_mode=False):
        return teardown.remove_all(self.store, keep_models, others_stay, check_mode)

    def copy(self, folder, name):
        return Path(shutil.copytree(folder, folder.parent / name, symlinks=True))
