"""Compare a Python environment with its lock."""
