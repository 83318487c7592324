"""Find the earliest real error in logs: `scan` reads one, and `conclude` judges them together."""

from .catalogue import advice
from .reading import Unreadable
from .scanning import Scan, scan
from .verdict import conclude

__all__ = ["Scan", "Unreadable", "advice", "conclude", "scan"]
