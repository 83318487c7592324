"""Releases that are container images."""

MARK = "gb10-answer: "  # before what `in_container` prints for `questions`
