"""Sums that keep what rounding loses. They must not be compiled with fast-math flags."""

from numba import njit


@njit(cache=True, nogil=True, inline="always")
def two_sum(a: float, b: float) -> tuple[float, float]:
    """Return the rounded sum, and exactly what the rounding lost (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@njit(cache=True, nogil=True)
def add_term(total: float, error: float, term: float) -> tuple[float, float]:
    """Add to a sum kept in two parts, the second of which collects the rounding."""
    total, lost = two_sum(total, term)
    return total, error + lost


@njit(cache=True, nogil=True, error_model="numpy")
def split_mean(total: float, error: float, count: float) -> tuple[float, float]:
    """Return ``(total + error) / count`` with in effect one rounding, and what that drops."""
    rough = (total + error) / count
    # Keep 21 bits (Veltkamp), so that the product with the count is exact.
    scaled = rough * (2.0**32 + 1)
    short = scaled - (scaled - rough)
    return two_sum(short, ((total - short * count) + error) / count)
