"""As much of torch as decides which NCCL a process maps."""

import ctypes
from pathlib import Path

from . import version

__version__ = version.__version__

_library = ctypes.CDLL(str(Path(__file__).parent / "lib/libtorch_cuda.so"), ctypes.RTLD_GLOBAL)


def loaded_nccl_version() -> str:
    """Return the version of the NCCL that the loader chose. The real torch has no such function."""
    code = _library.loaded_nccl_version()
    return f"{code // 10000}.{code // 100 % 100}.{code % 100}"
