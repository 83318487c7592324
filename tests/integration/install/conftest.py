import os

import pytest

from lab.engines.fake.model import write_model


@pytest.fixture
def gated(lab):
    """The folder of the model lab/gated, which has one large file."""
    folder = lab.mirror.hub / "lab/gated"
    if not folder.exists():
        folder.mkdir(parents=True)
        write_model(folder)
        (folder / "large.model").write_bytes(os.urandom(40 * 2**20))
        (folder / ".token").write_text(f"hf_{os.urandom(16).hex()}")
    return folder
