"""Check a Linux kernel for known faults and a missing NVIDIA module, for both `gb10 check` and updates."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ....module_utils._node.schema.update_records import NextKernel
from ..config.findings import Finding


@dataclass(frozen=True)
class KnownFault:
    versions: tuple[str, ...]
    effect: str
    option: str  # the kernel command-line option that avoids the fault
    package: str  # NVIDIA's package that sets that option

    def describe(self, kernel: str) -> str:
        return f"Without {self.option}, kernel {kernel} {self.effect}."

    @property
    def remedy(self) -> str:
        return (
            f"Install {self.package}, or add {self.option} to GRUB_CMDLINE_LINUX in /etc/default/grub and run "
            "`sudo update-grub`. It counts from the next boot."
        )


CMA_FAULT = KnownFault(("7.0.0-1019",), "can fail to register RDMA memory", "kho=off", "nvidia-spark-grub-kho")
KNOWN_FAULTS = (CMA_FAULT,)


def known_faults(kernel: str, options: Collection[str], packages: Collection[str] = ()) -> list[KnownFault]:
    """Return a kernel's known faults that neither these boot options nor these packages avoid."""
    faults = (fault for fault in KNOWN_FAULTS if any(kernel.startswith(f"{each}-") for each in fault.versions))
    return [fault for fault in faults if fault.option not in options and fault.package not in packages]


def is_pinned(pin: str) -> bool:
    return pin not in ("", "0")


def unpin_advice(pin: str) -> str:
    """Return the advice for a kernel that GRUB's default has chosen."""
    return (
        f"GRUB's default, '{pin}', leads to it. Choose another kernel with GRUB_DEFAULT in /etc/default/grub and "
        "`sudo update-grub`, or with grub-set-default or grub-reboot if you have used those."
    )


def without_module(node: str | None, kernel: NextKernel | None) -> Iterator[Finding]:
    """Yield a failure if a node's next boot would have no GPU."""
    if kernel and not kernel["has_module"]:
        message = f"The kernel that boots next, {kernel['release']}, has no NVIDIA module, so it finds no GPU."
        remedy = "Install its linux-modules-nvidia package before the next reboot."
        yield Finding(
            "kernel", "fail", message, unpin_advice(kernel["pin"]) if is_pinned(kernel["pin"]) else remedy, node
        )
