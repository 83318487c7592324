"""Find the public image for a recipe's `container`."""

import re
from collections.abc import Sequence

# The local image names of eugr's scripts, each with its public image and the build option that image stands for.
_SHORT_NAMES = {
    "vllm-node": ("eugr/spark-vllm:latest", None),
    "vllm-node-tf5": ("eugr/spark-vllm:latest", "--tf5"),
    "vllm-node-b12x": ("eugr/spark-vllm-b12x:latest", "--exp-b12x"),
}


def public(container: str, build_args: Sequence[str]) -> str | None:
    """Return the published image for a recipe's container, or None if the recipe's author built it locally."""
    if short := _SHORT_NAMES.get(container.removesuffix(":latest")):
        return short[0] if all(option == short[1] for option in build_args) else None
    published = re.fullmatch(r"\w[\w.:-]*/[\w./:@-]+", container, re.ASCII)
    return container if published and not container.startswith(("local/", "localhost/")) else None
