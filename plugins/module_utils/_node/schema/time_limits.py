"""Time limits for a start and for a token, and how far kernel compilation extends them."""

START_COMPILING = 4 * 3600  # twice the estimate for FlashInfer's CUTLASS MoE at two jobs
STEP_COMPILING = 1800
LONG_STEP = 600  # for a first request, or a probe in a queue that cannot be seen
LONGEST_STEP = STEP_COMPILING + LONG_STEP  # for vLLM's own timers


def counted_from(began: float, compiled: float, cap: float) -> float:
    """Return when a wait's clock starts: at the last sign of compiling, but at most `cap` after the wait began."""
    return min(max(began, compiled), began + cap)


def longest_start(start_timeout: int) -> int:
    """Return a limit for vLLM's own timers that never ends a start before ours do."""
    return START_COMPILING + start_timeout
