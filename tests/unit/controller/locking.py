"""Follow a playbook or a role through its imports and includes, to the tasks that take and give back the lock."""

import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[3]
FILES = sorted([*ROOT.glob("roles/*/tasks/*.yml"), *ROOT.glob("playbooks/*.yml")])
TASKS = {path: yaml.safe_load(path.read_text()) for path in FILES}
# The callers of node_base and rollout give the lock back.
ENTRIES = [
    path
    for path in FILES
    if path.parent.name == "playbooks" or (path.name == "main.yml" and path.parts[-3] not in ("node_base", "rollout"))
]
ORDER = TASKS[ROOT / "playbooks/site.yml"][-1]["vars"]["_gb10_order"]
_LISTS = ("pre_tasks", "tasks", "post_tasks", "block", "rescue", "always")


def _of_role(name, tasks_from="main"):
    return ROOT / "roles" / name.removeprefix("gb10.cluster.") / "tasks" / f"{tasks_from.removesuffix('.yml')}.yml"


def _included(task, path):
    """Yield the files that a task or a play brings in. A computed name may be any file that it or its role names."""
    for role in task.get("roles", ()):
        yield _of_role(role if isinstance(role, str) else role["role"])
    for key, value in task.items():
        if "_gb10_order" in str(task.get("loop")) and key.endswith("include_role"):
            yield from (_of_role(each["role"], each["tasks"]) for each in ORDER)
        elif re.search(r"(import|include)_role$", key):
            yield _of_role(value["name"], value.get("tasks_from", "main"))
        elif re.search(r"(import|include)_(tasks|playbook)$", key):
            name = value if isinstance(value, str) else value["file"]
            if "{{" not in name:
                yield path.with_name(name)
            elif isinstance(task.get("loop"), list):
                yield from (path.with_name(f"{each}.yml") for each in task["loop"])
            else:
                yield from (each for each in FILES if each.parent == path.parent)


def _walk(tasks, path, files, within, passes_over):
    """Yield the lock's action and the task's place, for all tasks but those in blocks that `passes_over` picks."""
    for task in tasks:
        if lock := task.get("gb10.cluster._lock"):
            yield lock["action"], f"{path.relative_to(ROOT)}: {task['name']}"
        for key in ["always"] if passes_over(task, path) else _LISTS:
            yield from _walk(task.get(key, ()), path, files, within, passes_over)
        for file in {*_included(task, path)} - within:
            yield from _walk(files[file], file, files, within | {file}, passes_over)


def gives_back(task, path, files=TASKS):
    """Tell whether a block's `always` gives the lock back."""
    return any(
        action == "give_back" for action, _ in _walk(task.get("always", ()), path, files, {path}, lambda *_: False)
    )


def unguarded(entry, files=TASKS):
    """Return the tasks that take the lock outside any block that always gives it back."""
    found = _walk(files[entry], entry, files, {entry}, lambda task, path: gives_back(task, path, files))
    return sorted({place for action, place in found if action == "take"})


def blocks(tasks):
    for task in tasks:
        yield task
        for key in _LISTS:
            yield from blocks(task.get(key, ()))
