"""A cluster of booted systemd nodes on one Linux machine, wired like DGX Sparks."""

from lab.cluster import Lab
from lab.host import LabError, UsageError

__all__ = ["Lab", "LabError", "UsageError"]
