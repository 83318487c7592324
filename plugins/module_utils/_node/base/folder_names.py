"""Recognise the names that we generate for the folders of models, releases, wheels, builds and images."""

import re

# A label and a digest; then -fp8 for an image with the FP8 fallback, and .new or .old for a release being replaced.
_FORM = re.compile(r"(.+-)?[0-9a-f]{12}(-fp8)?(\.new|\.old)?")


def is_generated(name: str) -> bool:
    """Tell whether a folder's name looks like one that we generate."""
    return bool(_FORM.fullmatch(name))
