"""Releases that are container images."""

MARK = "gb10-answer: "  # prefixes the result that `in_container` prints for `questions` to read
