"""The only server that nodes can reach: a package index, a model hub, plain files and apt."""

from lab.mirror.control import Mirror, Request

__all__ = ["Mirror", "Request"]
