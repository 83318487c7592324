"""Carry a cluster to another controller or to new Sparks: `gb10 init` on an installed one, backup and restore."""
