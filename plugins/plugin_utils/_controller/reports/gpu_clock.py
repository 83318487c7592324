"""What a GPU's clock reading means."""

STUCK_MHZ = 850


def is_capped_at(mhz: float, limit: int | None) -> bool:
    """Whether the owner's cap explains a clock. The GPU has only certain clocks, so it may stay a little below."""
    return limit is not None and mhz >= 0.9 * limit
