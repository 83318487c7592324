"""Describe a model, and put its weights on a node."""
