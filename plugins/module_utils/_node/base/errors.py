"""The error type for expected failures on a node."""

import errno


class NodeError(Exception):
    """A failure whose text is written for the owner: what was found and what to do."""


def describe(error: Exception) -> str:
    """Return the message that the owner sees for an expected failure."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        where = f" while writing {error.filename}" if error.filename else ""
        return f"The disk is full{where}. Free some space and run again; finished work is kept."
    return str(error)
