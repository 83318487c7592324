"""What a node reports before maintenance."""

from typing import NotRequired, TypedDict

MAINTENANCE = "maintenance"  # the intent of a replica that was stopped in order to work on its nodes


class MenuEntry(TypedDict):
    """An entry of GRUB's menu, or a submenu."""

    title: str
    id: str
    kernel: str  # empty if it names none
    entries: list["MenuEntry"]


class Grub(TypedDict):
    """The settings that decide which kernel boots. Each default is in GRUB's form, such as `1>2`, and never `saved`."""

    menu: list[MenuEntry]
    default: str  # in grub.cfg
    configured: str  # GRUB_DEFAULT, which the next update-grub writes there
    once: str  # from grub-reboot
    top_level: str  # the kernel in GRUB_TOP_LEVEL
    flavours: list[str]
    options: list[str]  # of the kernel's command line


NO_GRUB = Grub(menu=[], default="", configured="", once="", top_level="", flavours=[], options=[])


class NextKernel(TypedDict):
    release: str
    pin: str  # GRUB's default
    has_module: bool


class Simulation(TypedDict):
    """What an update would do. Packages are given with their versions."""

    installed: dict[str, str]
    installs: dict[str, str]
    removes: list[str]
    held_back: list[str]
    is_unfinished: bool  # an installation still runs, was interrupted, or has failed
    firmware: list[str]
    grub: NotRequired[Grub]
    failed_sources: NotRequired[dict[str, str]]  # apt's reason, by address; the simulation is without them


class UpdateStatus(TypedDict):
    needs_reboot: bool
    has_rebooted: bool  # since a replica here was stopped for maintenance
    next_kernel: NextKernel | None
    simulation: Simulation | None
