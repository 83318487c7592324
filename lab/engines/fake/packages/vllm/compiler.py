"""A rank that is busy without giving a token: it compiles in its own process, or spins in a collective."""

import os
import time
import uuid
from pathlib import Path


def _burn() -> None:
    """Use a third of a core for a second; the lab has few."""
    until = time.process_time() + 0.3
    while time.process_time() < until:
        pass
    time.sleep(0.7)


def compile_for(seconds: float) -> None:
    """Use the processor, and put a kernel into Triton's cache about once a second."""
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        _burn()
        folder = Path(os.environ["TRITON_CACHE_DIR"], uuid.uuid4().hex)
        folder.mkdir(parents=True)
        (folder / "kernel.cubin").write_bytes(b"kernel")


def obey() -> None:
    """Do once what the file ~/next-step says: `compile SECONDS` or `spin`."""
    order = Path.home() / "next-step"
    if not order.exists() or not (words := order.read_text().split()):
        return
    order.unlink()
    while words == ["spin"]:
        _burn()
    compile_for(float(words[1]))
