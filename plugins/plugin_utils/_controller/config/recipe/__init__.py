"""Community recipes: format 1 is that of eugr/spark-vllm-docker, and format 2 that of sparkrun."""

from .applying import apply, files
from .reading import Recipe, read

__all__ = ["Recipe", "apply", "files", "read"]
