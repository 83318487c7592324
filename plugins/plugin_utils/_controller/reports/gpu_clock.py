"""Interpret a GPU's clock reading."""

STUCK_MHZ = 850


def is_capped_at(mhz: float, limit: int | None) -> bool:
    """Tell whether the owner's cap explains a clock rate. Rates come in steps, so it may be a little below the cap."""
    return limit is not None and mhz >= 0.9 * limit
