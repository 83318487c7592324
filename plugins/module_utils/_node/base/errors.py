"""The one error that node logic raises on purpose."""

import errno


class NodeError(Exception):
    """A failure whose text is written for the owner: what was found and what to do."""


def describe(error: Exception) -> str:
    """Word an expected failure for the owner."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        where = f" while writing {error.filename}" if error.filename else ""
        return f"The disk is full{where}. Free some space and run again; finished work is kept."
    return str(error)
