"""Run Ray and vLLM on a node, and tell whether they work."""
