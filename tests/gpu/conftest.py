"""These tests need a CUDA GPU, torch, triton and nvcc, but no Ansible: `plugins` is imported as a plain package."""

import pytest
import torch


def pytest_sessionstart():
    if not torch.cuda.is_available():
        pytest.exit("torch sees no GPU, and the tests in tests/gpu need one.", returncode=1)
