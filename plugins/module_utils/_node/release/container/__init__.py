"""Releases that are container images."""
