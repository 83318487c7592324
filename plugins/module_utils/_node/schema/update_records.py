"""What a node reports before maintenance."""

from typing import TypedDict

MAINTENANCE = "maintenance"  # the intent of a replica that was stopped in order to work on its nodes


class Simulation(TypedDict):
    """What an update would do. Packages are given with their versions."""

    installed: dict[str, str]
    installs: dict[str, str]
    removes: list[str]
    held_back: list[str]
    is_unfinished: bool  # an installation still runs, was interrupted, or has failed
    firmware: list[str]


class Standing(TypedDict):
    needs_reboot: bool
    has_rebooted: bool  # since a replica here was stopped for maintenance
    simulation: Simulation | None
