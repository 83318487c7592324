"""The engine's settings."""
