import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node import api


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ('{"usage": {"completion_tokens": 2}}', 200),
        *((text, 502) for text in ("<html>", "", "[]", "null", "{}", '{"usage": null}', '{"usage": 1}')),
    ],
)
def test_only_an_answer_that_counts_a_token_is_a_success(monkeypatch, text, status):
    monkeypatch.setattr(api, "call", lambda *_: (200, text))
    assert api.generate("engine", "key", "model", 1)[0] == status
