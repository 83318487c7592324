"""Find the parts of site.yml that the options of ansible-playbook select, and refuse unsafe options."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from ..config.findings import Refusal
from ..config.variables import COLLECTION

# Each part with the tags that site.yml gives it. A release is installed with its NCCL, and the ranks change together
# with the firewall rules that let them connect and the keys that the gateway has to know.
PARTS = {
    "firewall": ("firewall", "service", "vllm_serve"),
    "fabric": ("fabric", "qsfp_network"),
    "nccl": ("nccl", "release", "vllm_env"),
    "release": ("release", "vllm_env"),
    "model": ("model",),
    "gateway": ("gateway", "service", "vllm_serve"),
    "safeguards": ("safeguards",),
    "watchdog": ("watchdog",),
    "monitoring": ("monitoring",),
    "service": ("service", "vllm_serve"),
}
_TAGS = frozenset(tag for tags in PARTS.values() for tag in tags)
_TAGGED_PLAYBOOKS = ("site", "upgrade")
_HARMLESS_SKIPS = ("never", "notest", "molecule-notest", "molecule-idempotence-notest")  # Molecule always adds its own


@dataclass(frozen=True)
class CommandLine:
    """The arguments of ansible-playbook that choose what runs."""

    playbooks: Sequence[str]
    tags: Collection[str] = ("all",)
    skip_tags: Collection[str] = ()
    start_at_task: str | None = None
    step: bool = False


def our_playbook(argument: str) -> str | None:
    """Return which of our playbooks an argument means, either directly or as a file that only imports it."""
    path = Path(argument)
    if not path.is_file():
        return argument.split(".")[2] if argument.startswith("gb10.cluster.") else None
    if path.resolve().parent == (COLLECTION / "playbooks").resolve():
        return path.stem
    try:
        (entry,) = yaml.safe_load(path.read_bytes())
        (imported,) = (value for key, value in entry.items() if key != "name")
    except (OSError, yaml.YAMLError, ValueError, TypeError, AttributeError):
        return None
    return imported.split(".")[2] if str(imported).startswith("gb10.cluster.") else None


def check(given: CommandLine) -> None:
    """Refuse options that would skip steps of our playbooks. An owner's playbook may have tags and tasks of its own."""
    ours = [name for argument in given.playbooks if (name := our_playbook(argument))]
    if len(ours) < len(given.playbooks):
        return
    if given.start_at_task or given.step:
        raise Refusal(
            f"{'--start-at-task' if given.start_at_task else '--step'} would skip steps that later ones rely on, so "
            "nothing was changed. Run the whole playbook: it finishes an interrupted run, and repeats nothing."
        )
    everything = {"all", "never"} if "all" in given.tags else set()  # --list-tags gives both
    named = ({*given.tags} - everything) | ({*given.skip_tags} - {*_HARMLESS_SKIPS})
    if named and (whole := [name for name in ours if name not in _TAGGED_PLAYBOOKS]):
        raise Refusal(f"{whole[0]}.yml runs only as a whole, so nothing was changed. Leave out --tags and --skip-tags.")
    if unknown := sorted(named - _TAGS):
        raise Refusal(
            f"{ours[0]}.yml has no part with the tag {', '.join(unknown)}, so nothing was changed. Its tags are "
            f"{', '.join(PARTS)}."
        )
    if not parts(given.tags, given.skip_tags):
        raise Refusal("--skip-tags takes away all that --tags selects, so nothing was changed.")


def parts(tags: Collection[str], skip_tags: Collection[str], inherited: Collection[str] = ()) -> list[str]:
    """Return the parts that Ansible will run. `inherited` are the tags that an owner's playbook gives all of them."""
    return [
        part
        for part, own in PARTS.items()
        if {*own, *inherited, "all", "tagged"} & {*tags} or "always" in inherited
        if not {*own, *inherited} & {*skip_tags}
    ]
