"""Read a lock: a requirements file with exact versions and hashes."""

import re
from collections.abc import Collection

HEADER = "# gb10 lock format 1\n"


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_of(requirement: str) -> str:
    """Return the package that a line asks for; empty for a comment or an option."""
    found = re.match(r"[A-Za-z0-9][\w.-]*", requirement)
    return canonical(found[0]) if found else ""


def without(lock: str, names: Collection[str]) -> str:
    """Return the lock without the named packages and their indented lines."""
    return "".join(entry for entry in re.split(r"(?m)^(?=\S)", lock) if name_of(entry) not in names)


def divided(lock: str, most: int) -> list[str]:
    """Split a lock into up to `most` locks. Packages with adjacent names, like NVIDIA's large wheels, are spread."""
    names = [name for name in dict.fromkeys(map(name_of, lock.splitlines())) if name]
    count = min(most, len(names))
    return [without(lock, {*names} - {*names[first::count]}) for first in range(count)]


def entry(name: str, version: str, sha256: str) -> str:
    return f"{name}=={version} \\\n    --hash=sha256:{sha256}\n"


def pins(lock: str) -> dict[str, str]:
    found = re.findall(r"^([A-Za-z0-9][\w.-]*)(?:\[[^\]]*\])?\s*===?\s*([^\s;\\]+)", lock, re.MULTILINE)
    return {canonical(name): version for name, version in found}


def hashes(lock: str) -> set[str]:
    return set(re.findall(r"--hash=sha256:([0-9a-f]{64})", lock))


def numbers(version: str) -> tuple[int, ...]:
    """Return the leading numbers of a version or tag, if any, for ordering: v2.30.7-1 gives (2, 30, 7)."""
    found = re.match(r"v?(\d+(?:\.\d+)+)", version)
    return tuple(int(part) for part in found[1].split(".")) if found else ()


def nccl_pin(lock: str) -> str | None:
    return next((pinned for name, pinned in pins(lock).items() if name.startswith("nvidia-nccl-cu")), None)


def nccl_too_old(version: str, lock: str) -> str | None:
    """Return why an NCCL cannot stand in for the one that the lock's torch pins, if it cannot."""
    pin = nccl_pin(lock)
    if pin and numbers(version) and numbers(version)[:3] < numbers(pin)[:3]:
        return (
            f"NCCL {version} is older than {pin}, which this release's torch was built against. Set spark_nccl_ref "
            f"(or spark_nccl_archive) to {pin} or newer, or set spark_nccl_source: wheel."
        )
    return None
