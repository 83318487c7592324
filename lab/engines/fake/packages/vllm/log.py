"""Log lines in vLLM's format."""

import time


def log(message: str, level: str = "INFO") -> None:
    """Print one line at once."""
    print(f"{level} {time.strftime('%m-%d %H:%M:%S')} [vllm] {message}", flush=True)
