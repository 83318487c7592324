"""What becomes of the choice of a `gb10 use` that was cut off."""

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import choice
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.inventory import inventory_files
from team import CHAT, CODER, EMBED, team


def read(folder):
    inventory_files.forget()
    return team({"chat": CHAT, "coder": CODER, "embed": EMBED}, sources=[str(folder)], serve=["chat", "embed"])


def serving(settings):
    return [view.name for view in settings.models if view.serves]


@pytest.mark.parametrize(
    ("before", "routed", "serves", "has_file"),
    [
        (["chat", "embed"], ["coder", "embed"], ["coder", "embed"], True),
        (["chat", "embed"], ["chat", "embed"], ["chat", "embed"], False),
        (["chat", "embed"], ["embed"], ["chat", "embed"], False),
        (["chat"], ["coder"], ["chat"], True),
    ],
)
@pytest.mark.parametrize("may_write", [True, False])
def test_it_holds_only_if_its_models_have_come_to_serve(tmp_path, before, routed, serves, has_file, may_write):
    unproved = choice.text(["coder", "embed"], ["chat", "embed"], before)
    (file := tmp_path / "serving.txt").write_text(unproved)
    settings = choice.settled(read(tmp_path), routed, may_write)
    assert serving(settings) == serves
    assert any("its choice is dropped" in str(note) for note in settings.notes) == (serves != ["coder", "embed"])
    if may_write:
        assert (file.exists(), serving(choice.settled(read(tmp_path), [], True))) == (has_file, serves)
    else:
        assert file.read_text() == unproved
