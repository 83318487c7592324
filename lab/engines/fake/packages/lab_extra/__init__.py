"""A package that nothing needs, for tests of extra packages and drift."""

__version__ = "0.0.0"
