"""The refusals, confirmations and messages of runs that stop a cluster or remove something from it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ....module_utils._node.base.store import human
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.step_records import Survey
from ..config.findings import Finding, Refusal, join_truncated
from ..config.settings import Settings
from ..plan.losses import Loss

# `gb10` sets this variable. With "asks" a run ends at its question, which the command then asks itself. With
# "confirms" the owner has said yes to the command.
CALLER = "_gb10_caller"


@dataclass(frozen=True)
class Question:
    consequence: str
    expected: str
    also: tuple[str, ...] = ()
    needs_answer: bool = True  # if False, the run goes on when nobody can be asked
    remedy: str = ""  # replaces the default remedy, which names spark_confirm

    @property
    def prompt(self) -> str:
        return f"{self.consequence}\nType {self.expected} to go ahead:"

    def accepts(self, answer: str) -> bool:
        return answer == self.expected or answer.lower() in self.also

    def judge(self, answer: str | None) -> None:
        """Refuse unless the answer lets the run go on. It is None when nobody could be asked."""
        if self.needs_answer if answer is None else not self.accepts(answer):
            found = "There is no terminal to ask on" if answer is None else f"The confirmation is '{answer}'"
            remedy = self.remedy or f"To go ahead, run again with -e spark_confirm={self.expected}."
            raise Refusal(f"{found}, so nothing was changed. {self.consequence} {remedy}")


def require_all(playing: Collection[str], names: Collection[str]) -> None:
    if missing := [name for name in names if name not in playing]:
        raise Refusal(
            f"This run leaves out {', '.join(missing)}, and half a cluster cannot serve, so nothing was changed. "
            "Run on the whole group, without --limit or serial. remove_node.yml takes one node out."
        )


def model_to_roll_back(settings: Settings) -> str:
    if len(settings.chosen) > 1:
        names = ", ".join(view.name for view in settings.models)
        raise Refusal(f"Say which model returns, one of {names}: `gb10 rollback NAME`, or -e spark_only=NAME.")
    return settings.chosen[0].name


def require_lan(settings: Settings, over_fabric: Collection[str]) -> None:
    """Refuse to take our addresses off nodes that can be reached only at those addresses."""
    if over_fabric and settings.existing_fabric != "use":
        raise Refusal(
            f"{', '.join(over_fabric)} can be reached only over the fabric, whose addresses this run would take away, "
            "so nothing was changed. Reach each node through its RJ45 port or Wi-Fi."
        )


def _weights(settings: Settings) -> str:
    return "The weights stay." if settings.keep_models else "The weights are deleted too."


def uninstall_question(settings: Settings) -> Question:
    consequence = (
        f"This stops the model and takes gb10.cluster, with all keys and history, off {', '.join(settings.names)}."
    )
    return yes_or_no(f"{consequence} {_weights(settings)}")


def removal_question(settings: Settings) -> Question:
    leaver = str(settings.remove)
    consequence = f"This restarts the model on {', '.join(settings.names)} and takes gb10.cluster off {leaver}."
    history = " If it is the head, the history that monitoring has stored goes with it." * settings.monitoring
    return Question(f"{consequence}{history} {_weights(settings)}", leaver)


def yes_or_no(consequence: str, needs_answer: bool = True, remedy: str = "") -> Question:
    return Question(consequence, "yes", ("yes", "true"), needs_answer, remedy)


def loss_question(losses: Sequence[Loss], settings: Settings) -> Question:
    """Return the question for a plan's losses. The name that confirms a node's removal does not answer it."""
    going_ahead = "make that change in a run of its own" if settings.remove else "add -e spark_confirm=yes"
    return yes_or_no(
        "\n".join(f"This run {loss.text}." for loss in losses),
        needs_answer=any(loss.needs_consent for loss in losses),
        remedy=f"If you do not mean that, correct the inventory. If you do, {going_ahead}, or give `gb10` --yes.",
    )


def rollback_question(surveys: Mapping[str, Survey], earlier: Collection[str]) -> Question | None:
    """Return the question for a rollback to a deployment whose nodes, `earlier`, lack some of the one that runs."""
    running = [survey["document"] for survey in surveys.values() if survey["running"]]
    if not (dropped := ({name for document in running for name in document["cluster"]} & {*surveys}) - {*earlier}):
        return None
    return yes_or_no(
        f"This rollback drops {', '.join(sorted(dropped))} from the serving cluster, because the earlier deployment "
        f"has only {', '.join(earlier)}."
    )


def removal_advice(node: str, names: Collection[str]) -> str:
    """Return advice on removing a node that does not answer, to append to another sentence."""
    advice = f" If {node} is gone for good, remove_node.yml -e spark_remove={node} serves without it."
    return advice if node in names and len(names) > 1 else ""


def state(result: Json) -> str:
    """Classify a node's registered result of the halt task as unreachable, failed or stopped."""
    return "unreachable" if result.get("unreachable") else "failed" if result.get("failed") else "stopped"


def unfinished(results: Mapping[str, Json], consequence: str, serving: Collection[str] = ()) -> Iterator[Finding]:
    """Yield a failure for each node that did not stop. `serving` lists the nodes if the cluster is to serve again."""
    for name, result in results.items():
        if state(result) != "stopped":
            what = "It did not answer" if result.get("unreachable") else "It failed"
            why = str(result.get("msg", "")).strip() + (
                removal_advice(name, serving) if result.get("unreachable") else ""
            )
            yield Finding("teardown", "fail", f"{what}, {consequence}", why, name)


def leftovers(results: Mapping[str, Json]) -> list[str]:
    """Describe the weights and files that stay on each node after an uninstall."""
    lines = []
    for name, result in results.items():
        lines += [
            f"{name} keeps {human(size)} of weights in {store}." for store, size in result.get("weights", {}).items()
        ]
        lines += [
            f"{name} cannot reach {store}, so any weights there stay. Mount it and uninstall again."
            for store in result.get("stores_away", ())
        ]
        if result.get("left"):
            lines.append(f"{name} keeps what we did not write: {join_truncated(result['left'])}")
    return lines


def next_steps(settings: Settings, was_head: bool, url: str, new_key: bool) -> list[str]:
    """Return what the owner has to know and do after a node was removed."""
    key = "The API key has changed too; `gb10 endpoint` shows it." if new_key else "The API key stays."
    moved = f"The head is now {settings.head.name}, so the API's address changes to {url}. {key}"
    return [
        *([moved] if was_head and not settings.api_address else []),
        f"Now delete the line of {settings.remove} from the inventory, or the next site.yml adds it again.",
    ]
