#!/usr/bin/python3
"""Write /boot/grub/grub.cfg for the kernels in /boot, laid out as GRUB's 10_linux does. Nothing boots from it."""

import re
import subprocess
from collections.abc import Collection
from pathlib import Path

DISK = "5e1f"


def _entry(title: str, name: str, kernel: str) -> str:
    return (
        f"menuentry '{title}' --class ubuntu --class os $menuentry_id_option 'gnulinux-{name}-{DISK}' {{\n"
        f"\tinsmod gzio\n\tlinux\t/boot/vmlinuz-{kernel} root=UUID={DISK} ro\n}}\n"
    )


def config(kernels: Collection[str], default: str = "0", has_submenu: bool = True) -> str:
    ordered = sorted(kernels, key=lambda kernel: [int(part) for part in re.findall(r"\d+", kernel)], reverse=True)
    entries = "".join(
        _entry(f"Ubuntu, with Linux {kernel}{note}", f"{kernel}-{kind}", kernel)
        for kernel in ordered
        for kind, note in (("advanced", ""), ("recovery", " (recovery mode)"))
    )
    if has_submenu:
        submenu = f"submenu 'Advanced options for Ubuntu' $menuentry_id_option 'gnulinux-advanced-{DISK}' {{\n"
        entries = f"{_entry('Ubuntu', 'simple', ordered[0])}{submenu}{entries}}}\n"
    return (
        'if [ "${next_entry}" ] ; then\n   set default="${next_entry}"\nelse\n'
        f'   set default="{"${saved_entry}" if default == "saved" else default}"\nfi\n'
        f"function load_video {{\n  insmod all_video\n}}\n{entries}"
        "menuentry 'UEFI Firmware Settings' $menuentry_id_option 'uefi-firmware' {\n\tfwsetup\n}\n"
    )


if __name__ == "__main__":
    pin = subprocess.check_output(["sh", "-c", '. /etc/default/grub; printf %s "$GRUB_DEFAULT"'], text=True)
    found = [image.name.removeprefix("vmlinuz-") for image in Path("/boot").glob("vmlinuz-*")]
    Path("/boot/grub").mkdir(exist_ok=True)
    Path("/boot/grub/grub.cfg").write_text(config(found, pin))
