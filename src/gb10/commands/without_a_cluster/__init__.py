"""The commands that contact no node."""
