"""Measurements of the speed targets. Each module is a program; see docs/reference/figures.md."""
