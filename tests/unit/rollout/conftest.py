import pytest
from simulated import folder_in_memory


@pytest.fixture(scope="module")
def folder():
    with folder_in_memory() as found:
        yield found
