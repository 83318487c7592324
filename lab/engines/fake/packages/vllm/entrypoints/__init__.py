"""The ways into vLLM."""
