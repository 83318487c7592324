"""What stop.yml, remove_node.yml and uninstall.yml refuse, ask and say."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from ...module_utils._node import paths
from ...module_utils._node.store import Json, human
from .findings import Finding, Refusal
from .settings import Settings


@dataclass(frozen=True)
class Question:
    consequence: str
    expected: str
    also: tuple[str, ...] = ()

    def accepts(self, answer: str) -> bool:
        return answer == self.expected or answer.lower() in self.also

    def judge(self, answer: str | None) -> None:
        """`answer` is None when nobody could be asked."""
        if answer is None or not self.accepts(answer):
            found = "There is no terminal to ask on" if answer is None else f"The confirmation is '{answer}'"
            raise Refusal(
                f"{found}, so nothing was changed. {self.consequence} To go ahead, run again with "
                f"-e spark_confirm={self.expected}."
            )


def require_all(playing: Collection[str], names: Collection[str]) -> None:
    if missing := [name for name in names if name not in playing]:
        raise Refusal(
            f"This run leaves out {', '.join(missing)}, and half a cluster cannot serve, so nothing was changed. "
            "Run on the whole group, without --limit or serial. remove_node.yml takes one node out."
        )


def _weights(settings: Settings) -> str:
    return "The weights stay." if settings.keep_models else "The weights are deleted too."


def uninstall_question(settings: Settings) -> Question:
    consequence = f"This stops the model and takes gb10.cluster, with the API key, off {', '.join(settings.names)}."
    return Question(f"{consequence} {_weights(settings)}", "yes", ("yes", "true"))


def removal_question(settings: Settings) -> Question:
    leaver = str(settings.remove)
    consequence = f"This restarts the model on {', '.join(settings.names)} and takes gb10.cluster off {leaver}."
    return Question(f"{consequence} {_weights(settings)}", leaver)


def state(result: Json) -> str:
    """What a node's registered result of the halt means."""
    return "unreachable" if result.get("unreachable") else "failed" if result.get("failed") else "stopped"


def unfinished(results: Mapping[str, Json], consequence: str) -> Iterator[Finding]:
    for name, result in results.items():
        if state(result) != "stopped":
            what = "It did not answer" if result.get("unreachable") else "It failed"
            yield Finding("teardown", "fail", f"{what}, {consequence}", str(result.get("msg", "")).strip(), name)


def leftovers(results: Mapping[str, Json]) -> list[str]:
    lines = []
    for name, result in results.items():
        if result.get("weights") is not None:
            lines.append(f"{name} keeps {human(result['weights'])} of weights in {paths.ARTIFACTS['models']}.")
        if result.get("left"):
            lines.append(
                f"{name} keeps your links and mount points, and other files there: {', '.join(result['left'])}"
            )
    return lines


def next_steps(settings: Settings, was_head: bool, url: str) -> list[str]:
    moved = f"The head is now {settings.head.name}, so the API's address changes to {url}. The API key stays."
    return [
        *([moved] if was_head else []),
        f"Now delete the line of {settings.remove} from the inventory, or the next site.yml adds it again.",
    ]
