"""Development tooling behind the Makefile."""
