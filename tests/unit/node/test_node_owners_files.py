"""Only files that we wrote are deleted or moved, in a folder that has the name we gave it. All else is named."""

import contextlib
import os
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import jobs, store
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import damage
from ansible_collections.gb10.cluster.plugins.module_utils._node.model import model_folder, weight_store
from ansible_collections.gb10.cluster.plugins.module_utils._node.model.model_filling import ModelFilling
from ansible_collections.gb10.cluster.plugins.module_utils._node.release import pruning
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import artifact, download
from store_node import NESTED, WEIGHTS, StoreNode, files_of

MODELS = ("small", "large")
PARTIAL = 100  # the bytes of a file that is still arriving


@pytest.fixture
def node(tmp_path, monkeypatch):
    return StoreNode(tmp_path, monkeypatch)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def everything(root):
    """List the files and links under a folder, without following a link."""
    found = (Path(parent, name) for parent, folders, files in os.walk(root) for name in (*folders, *files))
    return sorted(path for path in found if path.is_symlink() or path.is_file())


def identity(path):
    """Return what a renamed file keeps. A new file with the same bytes is another one."""
    return path.lstat().st_ino, str(path.readlink()) if path.is_symlink() else path.read_bytes()


def train(path, data, keep_date=False):
    """Save other weights in a file's place, as a trainer does."""
    state = path.stat()
    path.unlink()
    path.write_bytes(data)
    written = state.st_mtime_ns if keep_date else state.st_mtime_ns + 10**11
    os.utime(path, ns=(written, written))


class Owner:
    """Puts things into the stores at random, and remembers them."""

    def __init__(self, node, chance):
        self.node, self.chance, self.count, self.things = node, chance, 0, {}

    def _text(self, size=None):
        self.count += 1
        text = b"theirs %d;" % self.count
        return text if size is None else (text * size)[:size]

    def _name(self, like="mine"):
        self.count += 1
        return self.chance.choice([f"{like}-{self.count}", f"copy{self.count}-{like}", f".{like}{self.count}"])

    def _keep(self, *made):
        for path in (
            path for top in made for path in ([top] if top.is_symlink() or top.is_file() else everything(top))
        ):
            self.things[identity(path)] = path.parent.resolve() / path.name

    def _is_theirs(self, path):
        return any(
            identity(each) in self.things for each in (path, *everything(path)) if each.is_symlink() or each.is_file()
        )

    def act(self):
        chance = self.chance
        place = chance.choice(
            [each for each in (self.node.default, self.node.default, *self.node.disks) if each.is_dir()]
        )
        ours = [folder for folder in weight_store.folders(self.node.default) if not folder.is_symlink()]
        if not ours:
            return self.add(place, None)
        acts = (self.add, self.add_inside, self.copy, self.copy, self.link, self.overwrite, self.link_out, self.rename)
        return chance.choice(acts)(place, chance.choice(ours))

    def add(self, place, _):
        path = place / self._name() / self.chance.choice(["", "deep/er", paths.RECEIPT, paths.FOLDER_LOCK])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self._text())
        self._keep(path)

    def add_inside(self, _, folder):
        nested = (folder / NESTED).parent
        self.add(nested if nested.is_dir() and not nested.is_symlink() and self.chance.random() < 0.5 else folder, None)

    def copy(self, place, folder):
        name = self.chance.choice([self._name(folder.name), f"{self._name()}/{folder.name}"])
        copy = Path(shutil.copytree(folder, self.chance.choice([place, folder.parent]) / name, symlinks=True))
        if self.chance.random() < 0.3:
            (copy / self.chance.choice([paths.PIN, paths.RECEIPT])).unlink(missing_ok=True)
        self._keep(copy)

    def rename(self, _, folder):
        if not self._is_theirs(folder):
            moved = folder.rename(self.node.root / "mnt" / self._name(folder.name))
            folder.symlink_to(moved)
            self._keep(folder, moved / WEIGHTS) if (moved / WEIGHTS).exists() else self._keep(folder)

    def link(self, place, folder):
        (link := place / self._name(folder.name)).symlink_to(self.chance.choice([folder, folder.name]))
        self._keep(link)

    def overwrite(self, _, folder):
        path = folder / self.chance.choice([WEIGHTS, "config.json"])
        if path.is_file() and path.stat().st_size != PARTIAL and not self._is_theirs(path):
            is_sealed = (folder / paths.RECEIPT).exists()
            size = path.stat().st_size + self.chance.choice([0, 0, 7, -3 * is_sealed])
            train(path, self._text(size), keep_date=self.chance.random() < 0.5)
            self._keep(path)

    def link_out(self, place, folder):
        """Move a file or a subfolder of ours away, and leave a link."""
        path = folder / self.chance.choice([WEIGHTS, Path(NESTED).parent])
        if path.exists() and not self._is_theirs(path):
            moved = path.rename(self.node.root / "mnt" / self._name())
            path.symlink_to(moved)
            self._keep(path, moved)

    def check(self):
        """Require that everything is there. Only the default place, and what is in our way, may be renamed."""

        def plain(path):
            renamed = [part.partition(".changed")[0] for part in path.relative_to(self.node.root).parts]
            return [part.partition("-kept")[0] for part in renamed]

        found = {(identity(path), *plain(path)): path for path in everything(self.node.root)}
        wanted = {(thing, *plain(path)): path for thing, path in self.things.items()}
        assert [path for key, path in wanted.items() if key not in found] == []
        return [found[key] for key in wanted]


def cut_off(node, chance):
    """Leave a model as a download that was killed does."""
    described = node.describe(chance.choice(MODELS))
    node.move(node.store)
    filling = ModelFilling(jobs.Job("model", {}, {}), {"kind": "models", "id": described["id"]})
    with filling.writing() as unfinished:
        if unfinished and WEIGHTS in filling.gather(described["files"]) and not (filling.folder / WEIGHTS).exists():
            (filling.folder / WEIGHTS).write_bytes(Path(described["files"][WEIGHTS]["path"]).read_bytes()[:PARTIAL])


@pytest.mark.parametrize("seed", range(60))
def test_no_order_of_prune_move_remove_node_and_uninstall_loses_a_file_of_the_owners(node, seed):
    chance = random.Random(seed)
    owner = Owner(node, chance)
    steps = (
        lambda: node.install(chance.choice(MODELS)),
        lambda: node.install(chance.choice(MODELS)),
        lambda: cut_off(node, chance),
        node.prune,
        lambda: node.move(chance.choice([None, *node.disks]), settle=chance.random() < 0.7),
        lambda: node.move(chance.choice([None, *node.disks])),
        lambda: node.uninstall(keep_models=chance.random() < 0.5, others_stay=True),
        lambda: node.uninstall(keep_models=chance.random() < 0.5),
    )
    node.install(MODELS[0])
    for _ in range(14):
        for _ in range(chance.randrange(3)):
            owner.act()
        try:
            chance.choice(steps)()
        except NodeError as error:  # a move has found a change that kept its date
            assert "does not match its checksum" in str(error)
        owner.check()

    is_store = node.store and Path(node.store, weight_store.MARK).exists()
    visited = [paths.STATE, *([Path(node.store)] if is_store else [])]
    result = node.uninstall()
    named = [path.parent.resolve() / path.name for path in map(Path, result["left"])]
    for path in owner.check():
        if any(map(path.is_relative_to, visited)):
            assert any(map(path.is_relative_to, named)), f"{path} is not named"
    for place in visited:
        ours = [path for path in everything(place) if identity(path) not in owner.things]
        assert [path for path in ours if path.name != weight_store.MARK] == []


def test_a_trained_copy_and_a_link_are_named_and_not_listed_as_models(node):
    folder = node.install("small")
    train(node.copy(folder, "my-finetune") / WEIGHTS, b"trained")
    (node.default / "latest").symlink_to(folder.name)
    assert list(weight_store.contents(None)) == [folder.name]
    assert node.prune() == [folder.name]
    assert names(node.default) == ["latest", "my-finetune"]
    assert weight_store.observe(None)["other_files"] == [str(node.default / name) for name in names(node.default)]


def test_a_model_behind_the_owners_link_counts_and_is_not_pruned(node):
    folder = node.install("small")
    folder.symlink_to(folder.rename(node.disks[0] / folder.name))
    assert [(each["intact"], each["is_link"]) for each in weight_store.contents(None).values()] == [(True, True)]
    assert node.prune() == []
    node.move(node.disks[0])
    assert node.install("small").resolve() == node.disks[0] / folder.name


def test_a_link_in_the_new_store_to_the_folder_that_moves_gives_way(node):
    folder = node.install("small")
    (node.disks[0] / folder.name).symlink_to(folder)
    node.move(node.disks[0])
    assert weight_store.contents(node.store)[folder.name]["intact"]
    assert (node.disks[0] / f"{folder.name}.changed").readlink() == folder


def test_what_the_owner_adds_to_our_folder_counts_neither_as_its_size_nor_as_damage(node):
    folder = node.install("small")
    before = weight_store.contents(None)
    (folder / "checkpoint.pt").write_bytes(b"x" * 10_000)
    assert weight_store.contents(None) == before
    assert weight_store.all_other_files() == [str(folder / "checkpoint.pt")]


@pytest.mark.parametrize(("content", "kept"), [(b"trained", True), (files_of("small")[WEIGHTS][:9], False)])
def test_mending_keeps_a_file_unless_it_is_ours_cut_short(node, content, kept):
    train(node.install("small") / WEIGHTS, content)
    folder = node.install("small")
    assert (folder / WEIGHTS).read_bytes() == files_of("small")[WEIGHTS]
    assert [Path(path, WEIGHTS).read_bytes() for path in weight_store.all_other_files()] == [content] * kept


def test_a_download_takes_no_link_to_a_file_in_the_owners_copy(node):
    folder = node.install("small")
    copy, files = node.copy(folder, "my-finetune"), artifact.receipt(folder)["files"]
    node.prune()
    filling = ModelFilling(jobs.Job("model", {}, {}), {"kind": "models", "id": folder.name})
    with filling.writing():
        assert filling.gather(files) == files
    assert (copy / WEIGHTS).stat().st_nlink == 1


def test_an_unfinished_download_of_an_earlier_version_is_pruned_by_its_pin(node):
    folder = node.install("small")
    (folder / paths.RECEIPT).unlink()
    (folder / WEIGHTS).write_bytes(bytes(len(files_of("small")[WEIGHTS])))
    store.write_json(download.note_of(folder / WEIGHTS), {"missing": [[0, 9]]})
    (folder / f".{paths.RECEIPT}.a1b2c3d4").touch()
    node.prune()
    assert names(node.default) == []


def test_a_deletion_that_was_cut_off_is_finished_by_the_next(node, monkeypatch):
    unlink = Path.unlink
    for allowed in range(7):
        folder, left = node.install("small"), iter(range(allowed))
        with monkeypatch.context() as patch, contextlib.suppress(StopIteration):
            patch.setattr(Path, "unlink", lambda path, left=left, **options: (next(left), unlink(path, **options)))
            node.prune()
        assert model_folder.is_ours(folder)
        node.prune()
        assert names(node.default) == []


def test_the_owners_paths_in_the_default_place_work_through_a_move_and_after_it(node):
    node.install("small")
    (node.default / "mine").mkdir()
    (path := node.default / "mine/weights").write_text("trained")
    facts = weight_store.observe(str(node.disks[0]))
    assert (facts["other_files"], facts["renamed_to"]) == ([str(path.parent)], f"{node.default}-kept")
    for place in (*node.disks, None, node.disks[0]):
        node.move(place)
        assert path.read_text() == "trained"
        assert path.resolve().is_relative_to(paths.STATE)
    assert node.uninstall()["left"] == [str(path.parent)]
    assert everything(node.root / "mnt") + everything(paths.STATE) == [path]


def test_the_owners_link_in_the_default_place_comes_back(node):
    node.install("small")
    node.default.symlink_to(node.default.rename(node.root / "mnt/theirs"))
    node.move(node.disks[0])
    assert names(node.root / "mnt/theirs") == []
    node.uninstall()
    assert node.default.readlink() == node.root / "mnt/theirs"


@pytest.mark.parametrize("next_run", ["site", "uninstall"])
def test_a_folder_that_an_earlier_version_hid_comes_to_light(node, next_run):
    node.move(node.disks[0])
    node.install("small")
    (hidden := paths.STATE / ".models-1767225600000000000/mine").mkdir(parents=True)
    (hidden / "weights").write_text("trained")
    named = node.uninstall(keep_models=True)["left"] if next_run == "uninstall" else []
    if next_run == "site":
        node.install("small")
        named = weight_store.all_other_files()
    assert [Path(path, "weights").read_text() for path in (*named, node.default / "mine")] == ["trained"] * 2
    assert not hidden.parent.exists()


def test_a_second_uninstall_deletes_the_weights_in_the_inventorys_store(node):
    node.move(node.disks[0])
    node.install("small")
    assert list(node.uninstall(keep_models=True)["weights"]) == [node.store]
    assert list(node.uninstall(others_stay=True)["weights"]) == [node.store]
    assert node.uninstall(check_mode=True)["changed"]
    assert [node.uninstall()["changed"] for _ in range(2)] == [True, False]
    assert names(node.disks[0]) == []
    node.disks[0].rmdir()
    assert node.uninstall()["stores_away"] == [node.store]


def test_a_copy_of_a_release_is_not_pruned(node):
    ours = paths.RELEASES / "0.31.0-0123456789ab"
    ours.mkdir(parents=True)
    store.write_json(ours / paths.RECEIPT, {"id": ours.name, "packages": None})
    theirs = [node.copy(ours, name).name for name in (".mine.old", "mine", f"my-{ours.name}")]
    assert pruning.remove_unused() == [ours.name]
    node.uninstall()
    assert names(paths.RELEASES) == theirs


def test_a_copy_of_an_images_folder_is_not_pruned(node, monkeypatch):
    (ours := paths.ARTIFACTS["images"] / "image-0123456789ab").mkdir(parents=True)
    theirs = node.copy(ours, f"{ours.name}.bak")
    monkeypatch.setattr(pruning.prune.docker, "ask", lambda *_: SimpleNamespace(stdout="", returncode=0))
    pruning.prune.prune([])
    assert names(ours.parent) == [theirs.name]


def test_an_edited_pin_is_damage_only_in_our_own_folder(node, monkeypatch):
    folder = node.install("small")
    pins = [each / paths.PIN for each in (folder, node.copy(folder, "my-finetune"))]
    for pin in pins:
        pin.write_text("my notes")
    row = damage.stored_files.row_of(Path("/var/lib/gb10/models/any", paths.PIN))
    monkeypatch.setattr(damage.stored_files, "present", lambda: pins)
    for module in (damage.stored_files, store):
        monkeypatch.setattr(module, "row_of", lambda path: row if path.name == paths.PIN else None)
    damage.mend()
    assert [pin.exists() for pin in pins] == [False, True]
