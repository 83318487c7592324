"""Fit a recipe's node counts and parallel sizes, which describe its author's cluster, to this one."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..findings import Finding
from ..settings import ModelSettings
from .reading import Recipe

# Each size, and the names that recipes give its default.
_SIZES = {
    "tensor-parallel-size": r"tensor_parallel(_size)?|tp(_size)?",
    "pipeline-parallel-size": r"pipeline_parallel(_size)?|pp(_size)?",
    "data-parallel-size": r"data_parallel(_size)?|dp(_size)?",
}


def replicas(recipe: Recipe, settings: ModelSettings) -> ModelSettings:
    """Split the cluster into replicas if the recipe is for fewer nodes, unless the owner chose a replica size."""
    count, most = len(settings.members), recipe.max_nodes
    if most and most < count and not settings.nodes_per_replica:
        size = max(size for size in range(1, most + 1) if not count % size)
        message = f"The recipe is for at most {most} node(s), so this cluster runs {count // size} replicas of it."
        note = Finding("recipe", "warn", message, f"Set spark_nodes_per_replica: {size} to say so yourself.")
        settings = replace(settings, nodes_per_replica=size, notes=(*settings.notes, note))
    return replace(settings, notes=(*settings.notes, *_node_count_failures(recipe, settings)))


def _node_count_failures(recipe: Recipe, settings: ModelSettings) -> Iterator[Finding]:
    size, count = settings.replica_size, len(settings.members)
    if size < recipe.min_nodes:
        message = f"The recipe needs at least {recipe.min_nodes} nodes for one copy of the model, and has {size}."
        remedy = "Change spark_nodes_per_replica" if count >= recipe.min_nodes else "Add nodes"
        yield Finding("recipe", "fail", message, f"{remedy}, or choose another recipe.")
    if recipe.max_nodes and size > recipe.max_nodes:
        message = f"The recipe is for at most {recipe.max_nodes} node(s), and spark_nodes_per_replica gives it {size}."
        yield Finding("recipe", "fail", message, "Lower spark_nodes_per_replica, or leave it out.")


def sizes(recipe: Recipe, settings: ModelSettings) -> tuple[dict[str, Any], list[Finding]]:
    """Return the recipe's options, dropping parallel sizes that do not fit the replica unless the owner set them."""
    options = recipe.vllm_args
    asked = {name: value for name, value in {**options, **settings.vllm_args}.items() if name in _SIZES and value}
    numbers = [int(value) if str(value).isdecimal() else 0 for value in asked.values()]
    authors = [
        name
        for name in asked
        if name not in settings.vllm_args and not any(re.fullmatch(_SIZES[name], each) for each in recipe.overridden)
    ]
    if not authors or math.prod(numbers) == settings.replica_size:
        return options, []
    said = " and ".join(f"{name} {options.pop(name)}" for name in authors)
    message = (
        f"The recipe has {said}, and here {settings.replica_size} node(s) share the model, so the plan's split is used."
    )
    remedy = "spark_nodes_per_replica or a size in spark_vllm_args chooses another."
    return options, [Finding("recipe", "warn", message, remedy)]
