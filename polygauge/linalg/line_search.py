"""A line search for convex, piecewise quadratic functions."""

from collections.abc import Callable


def step_length(derivative: Callable[[float], float], start: float) -> float:
    """Return a step up to 1 near the minimum along a line, where the derivative starts negative.

    The last call of ``derivative`` is at the step returned, so callers can keep what it computed.
    """
    low, high, at_low, at_high = 0.0, 1.0, start, derivative(1.0)
    if at_high <= -1e-3 * start:
        return 1.0
    length, side = 1.0, 0
    for _ in range(60):
        # Regula falsi, in which an end that stays put counts for less and less.
        length = low + (high - low) * min(max(at_low / (at_low - at_high), 1e-3), 0.999)
        value = derivative(length)
        if 0.3 * start <= value <= -0.03 * start:
            break
        if value < 0:
            low, at_low, at_high, side = length, value, at_high / (4 if side < 0 else 1), -1
        else:
            high, at_high, at_low, side = length, value, at_low / (2 if side > 0 else 1), 1
    return length
