"""Apply an owner's diff to installed packages. git applies the hunks to a temporary copy of each file."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..base.errors import NodeError
from ..base.process import SYSTEM_PATH, attempt
from ..schema.json_values import Json
from . import diffs
from .site_edit import SiteEdit

# Top-level paths of vLLM's source tree that are outside the Python package.
_COMPILED = re.compile(r"(csrc|cmake|rust)/|CMakeLists\.txt$")
_NOT_INSTALLED = re.compile(
    r"(tests?|docs?|examples|benchmarks|tools|scripts|docker|requirements|\.[\w-]+)/"
    r"|(\.[^/]+|[^/]+\.(md|rst|txt|toml|ya?ml|in|cfg|sh)|setup\.py|use_existing_torch\.py|LICENSE|DCO|Dockerfile[^/]*)$"
    r"|.*__pycache__/"
)
_NO_GIT_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.devnull}


def _patched(data: bytes, hunks: Sequence[str], reverse: bool = False) -> bytes | None:
    """Return the data with the hunks applied, or None if one's context matches nowhere exactly."""
    if not hunks:
        return data
    windows = b"\r\n" in data and data.count(b"\r\n") == data.count(b"\n")
    with tempfile.TemporaryDirectory(prefix="gb10-patch-") as scratch:
        file, diff = Path(scratch, "file"), Path(scratch, "diff")
        file.write_bytes(data.replace(b"\r\n", b"\n") if windows else data)
        diff.write_text("--- a/file\n+++ b/file\n" + "".join(hunks), "utf-8", "surrogateescape")
        if shutil.which("git", path=SYSTEM_PATH):
            command = ["git", "-C", scratch, "apply", "--whitespace=nowarn", str(diff)]
        else:  # some images have no git
            command = ["patch", "--force", "--fuzz=0", "-p1", f"--directory={scratch}", f"--input={diff}"]
        status = attempt([*command, *["--reverse"] * reverse], _NO_GIT_CONFIG).returncode
        if status == 127:
            raise NodeError("neither git nor patch is installed. Install one, or choose an image that has one.")
        if status:
            return None
        return file.read_bytes().replace(b"\n", b"\r\n") if windows else file.read_bytes()


def _resolve_path(edit: SiteEdit, *names: str | None) -> str:
    """Return a file's path relative to site-packages, given the names that a diff uses for it."""
    given = [re.sub(r"^(.*/)?(site|dist)-packages/|^(\./)+", "", name) for name in names if name]
    for name in given:
        if ".." in name.split("/"):
            edit.path(name)
    plain = [re.sub(r"^[abciwo]/", "", name) for name in given if not name.startswith("/")] or given
    guesses = plain + [name.partition("/")[2] for name in given if re.match(r"[^/]+/.+/", name)]
    if _COMPILED.match(plain[0]) or _NOT_INSTALLED.match(plain[0]):
        return plain[0]
    # `diff -ru old new` puts a folder of any name in front, and `diff -u` may name a backup on either side.
    known = [name for name in guesses if edit.read(name) is not None]
    known += [name for name in guesses if "/" in name and edit.path(name.partition("/")[0]).is_dir()]
    known += [name for name in guesses if "/" in name and (_COMPILED.match(name) or _NOT_INSTALLED.match(name))]
    return [*known, *plain][0]


def _hunk_error(name: str, data: bytes, hunks: Sequence[str]) -> NodeError:
    at = next(index for index in range(len(hunks)) if _patched(data, hunks[: index + 1]) is None)
    hunk = f"hunk {at + 1} ({hunks[at].partition(' @@')[0]} @@) of {name}"
    if _patched(data, hunks[at : at + 1], reverse=True) is not None:
        return NodeError(f"{hunk} is already applied. Take it out, or remove the patch from spark_patches.")
    return NodeError(f"{hunk} does not apply. Make the diff against this release's version of the file.")


def _apply_part(edit: SiteEdit, part: diffs.Part, source: str, target: str) -> None:
    mode = part.headers.get("new file mode") or part.headers.get("new mode") or ""
    if part.binary or not re.fullmatch(r"(100[0-7]{3})?", mode):
        raise NodeError(f"{target} is a binary file, a link or a submodule. Only text files can be patched.")
    if target.partition("/")[0].endswith(".dist-info"):
        raise NodeError(f"{target} is the installer's own record. Take that part out.")
    before = edit.read(source) if part.old else b""
    if before is None:
        raise NodeError(
            f"the release has no file {source}. Paths start at the package, as in vllm/envs.py; if they do, the patch "
            "is already applied or is for another version."
        )
    after = _patched(before, part.hunks)
    if after is None:
        raise _hunk_error(source, before, part.hunks)
    if (not part.old or source != target) and (present := edit.read(target)) is not None:
        how = "is already applied" if present == after else "does not apply"
        raise NodeError(f"the part that creates {target} {how}: the file exists. Take that part out.")
    if "/" in target and not edit.path(target.partition("/")[0]).is_dir():
        raise NodeError(f"{target} is in no installed package. Paths start at the package, as in vllm/envs.py.")
    if not part.new and after:
        raise NodeError(f"the part that deletes {source} does not apply: the file has other lines too.")
    bits = (0o755 if int(mode, 8) & 0o100 else 0o644) if mode else edit.mode(source)
    edit.write(target, after if part.new else None, bits)
    if "rename from" in part.headers:
        edit.write(source, None)


def _apply(edit: SiteEdit, text: str) -> tuple[list[str], list[str]]:
    files, left_out = [], []
    for part in diffs.split(text):
        source = target = _resolve_path(edit, part.new, part.old)
        if part.headers.keys() & {"rename from", "copy from"}:
            source, target = _resolve_path(edit, part.old), _resolve_path(edit, part.new)
        if _COMPILED.match(target):
            raise NodeError(
                f"{target} has to be compiled, and patches change installed files. Build a commit that has this "
                "change with spark_vllm_source, or take that part out."
            )
        if _NOT_INSTALLED.match(target) and _NOT_INSTALLED.match(source):
            left_out.append(target)
        else:
            _apply_part(edit, part, source, target)
            files += [source, target]
    if left_out and not files:
        raise NodeError(f"it changes only files that no wheel has ({', '.join(left_out)}). Remove it.")
    if not files:
        raise NodeError("it is empty, or is no unified diff. Make one with `git diff` or `diff -u`.")
    return sorted(set(files)), sorted(set(left_out))


def apply(edit: SiteEdit, diff: Json) -> Json:
    """Add one diff's changes to `edit`, and return which files it changed and which it left out."""
    try:
        files, left_out = _apply(edit, diff["text"])
    except NodeError as error:
        raise NodeError(f"The patch {diff['name']} cannot be used: {error}") from None
    return {"name": diff["name"], "files": files, "left_out": left_out}
