"""Find out which kernel GRUB boots, from its menu and settings. Nothing is changed."""

import re
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path

from ..base.process import run
from ..base.store import read_text
from ..schema.update_records import Grub, MenuEntry, NextKernel

_SETTINGS = ("DEFAULT", "TOP_LEVEL", "FLAVOUR_ORDER", "CMDLINE_LINUX", "CMDLINE_LINUX_DEFAULT")
# The settings are shell scripts, which grub-mkconfig reads in this order.
_READ_SETTINGS = 'for file in "$0"/grub "$0"/grub.d/*.cfg; do [ ! -f "$file" ] || . "$file" >&2; done; printf "%s\\0" '
_GENERATED = re.compile(r"gnulinux-\d.*-(advanced|recovery|init-\w+)-.*")  # the ids of 10_linux's entries for a kernel


def _entries(lines: Iterator[str]) -> list[MenuEntry]:
    """Parse the lines of grub.cfg, up to the brace that closes the present submenu."""
    entries = []
    for line in lines:
        if line == "}":
            break
        if not line.endswith("{"):
            continue
        kind, *words = shlex.split(line.removesuffix("{")) or [""]
        if kind not in ("menuentry", "submenu"):  # a function
            _body(lines)
            continue
        named = re.search(r"(?:\$menuentry_id_option|--id)[ =](\S+)", " ".join(words))
        entry = MenuEntry(title=words[0], id=named[1] if named else "", kernel="", entries=[])
        if kind == "submenu":
            entry["entries"] = _entries(lines)
        elif image := re.search(r"(?m)^linux\S*\s+\S*vmlinuz-(\d\S*?)(\.efi\.signed)?(\s|$)", _body(lines)):
            entry["kernel"] = image[1]
        entries.append(entry)
    return entries


def _body(lines: Iterator[str]) -> str:
    return "\n".join(iter(lambda: next(lines, "}"), "}"))


def read(root: Path) -> Grub:
    """Read GRUB's files. On a machine without them, the menu is empty and nothing is pinned."""
    script = _READ_SETTINGS + " ".join(f'"$GRUB_{name}"' for name in _SETTINGS)
    default, top_level, flavours, *options = run(["sh", "-c", script, root / "etc/default"]).split("\0")
    config = read_text(root / "boot/grub/grub.cfg") or ""
    saved = dict(re.findall(r"(?m)^(\w+)=(.*)", read_text(root / "boot/grub/grubenv") or ""))
    written = re.findall(r'(?m)^\s*set default="?(.*?)"?$', config)[-1:] or [default]
    stands_for = dict.fromkeys(("saved", "${saved_entry}"), saved.get("saved_entry", ""))
    lines = (line.strip() for line in config.splitlines())
    return Grub(
        menu=_entries(line for line in lines if not line.startswith("#")),
        default=stands_for.get(written[0], written[0]),
        configured=stands_for.get(default, default),
        once=saved.get("next_entry", ""),
        top_level=top_level.partition("vmlinuz-")[2],
        flavours=flavours.split(),
        options=" ".join(options).split(),
    )


def in_menu_order(grub: Grub, kernels: Collection[str]) -> list[str]:
    """Sort kernels as update-grub does: GRUB_TOP_LEVEL, then by Ubuntu's GRUB_FLAVOUR_ORDER, then the newest first."""

    def rank(kernel: str) -> tuple[bool, list[bool], list[int]]:
        flavours = [kernel.endswith(f"-{flavour}") for flavour in grub["flavours"]]
        return kernel == grub["top_level"], flavours, [int(number) for number in re.findall(r"\d+", kernel)]

    return sorted(kernels, key=rank, reverse=True)


def generated_kernels(menu: list[MenuEntry]) -> set[str]:
    """Return the kernels that update-grub found when it wrote a menu."""
    own = {entry["kernel"] for entry in menu if _GENERATED.fullmatch(entry["id"])}
    return own.union(*(generated_kernels(entry["entries"]) for entry in menu)) - {""}


def _rewritten(menu: list[MenuEntry], kernels: list[str]) -> list[MenuEntry]:
    """Return the menu as update-grub will write it for these kernels. The first kernel's entries are the pattern."""
    generated = [entry for entry in menu if entry["kernel"] and _GENERATED.fullmatch(entry["id"])]
    new: list[MenuEntry] = []
    for entry in menu:
        if entry in generated[:1]:
            old = entry["kernel"]
            new += [
                MenuEntry(
                    title=each["title"].replace(old, kernel),
                    id=each["id"].replace(old, kernel),
                    kernel=kernel,
                    entries=[],
                )
                for kernel in kernels
                for each in generated
                if each["kernel"] == old
            ]
        elif entry["id"].startswith("gnulinux-simple-"):
            new.append({**entry, "kernel": kernels[0]})
        elif entry not in generated:
            new.append({**entry, "entries": _rewritten(entry["entries"], kernels)})
    return new


def _follow(menu: list[MenuEntry], pin: str) -> str:
    """Return the kernel that a default such as `1>2` leads to. Where a part matches nothing, GRUB takes the first."""
    parts = (part.replace(">>", ">") for part in re.findall(r"(?:>>|[^>])+", pin))
    while True:
        part = next(parts, "0")
        matching = (each for index, each in enumerate(menu) if part in (str(index), each["title"], each["id"]))
        entry = next(matching, menu[0])
        if not (menu := entry["entries"]):
            return entry["kernel"]


def booting(grub: Grub, kernels: Collection[str], is_rewritten: bool) -> dict[str, str]:
    """Return the kernels that the coming boots take, the next one first, each with the default that leads to it.

    With `is_rewritten`, update-grub first writes the menu for `kernels`. An entry that names no kernel gives "".
    """
    if not (ordered := in_menu_order(grub, kernels)):
        return {}
    menu = _rewritten(grub["menu"], ordered) if is_rewritten else grub["menu"]
    pins = [*filter(None, [grub["once"]]), grub["configured" if is_rewritten else "default"]]
    if not menu:
        return {next((kernel for kernel in ordered if kernel in pin), ordered[0]): pin for pin in pins}
    return {_follow(menu, pin): pin for pin in pins}


def next_kernel(root: Path) -> NextKernel | None:
    """Return the kernel that the next boot takes, and whether it has the GPU's module. None if that is not known."""
    kernels = [image.name.removeprefix("vmlinuz-") for image in root.glob("boot/vmlinuz-*")]
    release, pin = next(iter(booting(read(root), kernels, is_rewritten=False).items()), ("", ""))
    if not release:
        return None
    modules = read_text(root / "lib/modules" / release / "modules.dep") or ""
    return NextKernel(release=release, pin=pin, has_module=bool(re.search(r"(?m)^(\S*/)?nvidia\.ko[.\w]*:", modules)))
