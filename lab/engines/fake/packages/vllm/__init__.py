"""An imitation of `vllm serve` whose ranks really exchange a message for every token."""

__version__ = "0.0.0"
