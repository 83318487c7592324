"""Which line of its log a failed start names as the first error."""

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import readiness
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST

CAUSE = "ERROR 12-31 16:53:30 [core.py:9] ValueError: no room for the KV cache"


@pytest.mark.parametrize(
    "harmless",
    [
        "WARNING 12-31 16:52:32 [system_utils.py:249] This can cause fd limit errors like `OSError: [Errno 24]`",
        "(RayWorkerProc pid=7, ip=192.168.100.11) WARNING 12-31 16:52:32 [a.py:1] ImportError: No module named 'x'",
        "INFO 12-31 16:52:32 [b.py:2] Going on after TimeoutError: no answer",
    ],
)
def test_an_exception_that_vllm_only_mentions_is_not_the_first_error(harmless, monkeypatch):
    monkeypatch.setattr(readiness, "attempt", lambda command: None)
    monkeypatch.setattr(readiness, "_log", lambda *_: [harmless, CAUSE, "RuntimeError: it failed"])
    assert f"The first error: {CAUSE}\n" in str(readiness._failure(FIRST, "It ended.", "vllm-serve", 0))
