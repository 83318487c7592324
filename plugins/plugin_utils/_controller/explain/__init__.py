"""Find the earliest real error in logs: `scan` reads one log, and `conclude` judges all scans together."""

from .catalogue import advice
from .pastes import scan
from .reading import Unreadable
from .scanning import Scan
from .verdict import conclude

__all__ = ["Scan", "Unreadable", "advice", "conclude", "scan"]
