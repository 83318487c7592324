"""The form of the names that we give to the folders of models, releases, wheels, builds and images."""

import re

# A label and a digest; then the marks of an image with the FP8 fallback, and of a release that comes or goes.
_FORM = re.compile(r"(.+-)?[0-9a-f]{12}(-fp8)?(\.new|\.old)?")


def is_generated(name: str) -> bool:
    """Tell whether a folder's name has the form of ours."""
    return bool(_FORM.fullmatch(name))
