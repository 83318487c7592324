"""The `gb10` command."""
