"""Find a recipe's mods on the controller, by the rules of sparkrun's registries. Nothing is downloaded."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from .. import spelling
from ..bounded_yaml import MAX_BYTES

_LEVELS = 3  # a repository has mods/ at its top, and recipes in recipes/ or a folder of that
_MANIFEST = ".sparkrun/registry.yaml"
Place = tuple[Path, Path]  # a folder that no link may lead out of, and a folder of mods in it


def inside(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _registries(top: Path, scope: str, recipe: Path) -> Iterator[Place]:
    """Yield the mods' folder of the registry that `scope` names, or else of the one that has the recipe."""
    if not (top / _MANIFEST).is_file():
        return
    with (top / _MANIFEST).open(encoding="utf-8-sig", errors="replace") as stream:
        try:
            manifest = spelling.load(stream.read(MAX_BYTES))
        except ValueError as error:
            raise ValueError(f"is in a registry whose {top / _MANIFEST} {error}") from None
    listed = manifest.get("registries") if isinstance(manifest, dict) else None
    for entry in (each for each in listed if isinstance(each, dict)) if isinstance(listed, list) else ():
        mods, recipes = entry.get("mods") or entry.get("mods_subpath"), entry.get("recipes") or entry.get("subpath")
        if mods and (str(entry.get("name")) == scope if scope else inside(recipe, top / str(recipes or ""))):
            yield top, top / str(mods)


def _places(scope: str, recipe: Path, checkouts: Sequence[Path]) -> Iterator[Place]:
    near = recipe.absolute().parent
    # Anyone could have put a mod into a folder such as /tmp.
    above = [folder for folder in near.parents if not folder.stat().st_mode & stat.S_IWOTH]
    tops = [folder for folder in (near, *above) if (folder / _MANIFEST).is_file() or (folder / ".git").exists()][:1]
    if scope:
        yield from (place for top in (*tops, *checkouts) for place in _registries(top, scope, recipe))
    yield from ((near, near / "mods"), (near, near))
    yield from (place for top in tops for place in _registries(top, "", recipe))
    for folder in (*(each for each in above if each in near.parents[: _LEVELS - 1]), *tops, *checkouts):
        yield folder, folder / "mods"
    yield from ((folder, folder) for folder in checkouts)


def find(name: str, recipe: Path, checkouts: Sequence[Path]) -> Path:
    """Return a mod's folder. `checkouts` are the further repositories that the owner has named."""
    scope, _, rest = name[1:].partition("/") if name.startswith("@") else ("", "", name)
    relative = PurePosixPath(rest)
    if relative.is_absolute() or ".." in relative.parts or not relative.parts:
        raise ValueError(f"names the mod {name}, which is not a folder near it. Put the mod in mods/ beside the recipe")
    short, tried = str(relative).removeprefix("mods/"), []
    for base, mods in _places(scope, recipe, checkouts):
        if ((folder := mods / short) / "run.sh").is_file():
            if not inside(folder, base):
                raise ValueError(f"needs the mod {name}, and {folder} is a link out of {base}. Copy the mod there")
            return folder
        tried.append(str(base))
    raise ValueError(
        f"needs the mod {name}, and there is no mods/{short}/run.sh in {' or '.join(dict.fromkeys(tried))}. Many mods "
        "live in eugr/spark-vllm-docker: clone the repository that has this one, and name it in spark_recipe_mods"
    )
