"""Ask the owner for confirmation from inside a play, if the run is interactive."""

import os

from ansible.errors import AnsiblePromptInterrupt, AnsiblePromptNoninteractive
from ansible.utils.display import Display

from ....module_utils._node.schema.json_values import Json
from ..config.findings import Refusal
from ..config.settings import Settings
from ..rollout.leaving import Question


def ask(question: Question) -> str | None:
    """Return what was typed, or None if nobody can be asked."""
    if "AWX_ISOLATED_DATA_DIR" in os.environ:  # ansible-runner gives the run a terminal that nobody types on
        return None
    try:
        typed = Display().prompt_until(question.prompt)
    except AnsiblePromptNoninteractive:
        return None
    except AnsiblePromptInterrupt:
        raise Refusal("Interrupted; nothing was changed.") from None
    return str(typed.decode(errors="replace")).strip()


def confirm(question: Question, settings: Settings, caller: str, check_mode: bool) -> Json:
    """Say what the run is about to do, and get consent. Return a task's result, which is empty if the run may go on."""
    Display().warning(question.consequence)
    given = settings.confirm or ""
    if check_mode or question.accepts(given):
        return {}
    if given.lower() in ("no", "false"):
        raise Refusal(f"spark_confirm is '{given}', so nothing was changed. {question.consequence}")
    if caller == "asks":
        return {"failed": True, "msg": "This has to be confirmed first.", "question": question.consequence}
    if caller != "confirms":
        question.judge(ask(question))
    return {}
