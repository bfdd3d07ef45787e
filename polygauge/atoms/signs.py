"""What cvxpy may soundly be told about the sign and the monotonicity of a gauge."""

from fractions import Fraction
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray

from polygauge.gauges import Gauge
from polygauge.gauges.ordered_sum import _exact_sum
from polygauge.gauges.term import Term


class Traits(NamedTuple):
    """What is known of a function, over all values that its argument's sign allows."""

    nonneg: bool
    nonpos: bool
    increasing: bool
    decreasing: bool


def gauge_traits(gauge: Gauge, x: cp.Expression) -> Traits:
    """Return what all the terms of a gauge have in common."""
    if not gauge._terms:
        return Traits(True, False, True, True)
    return Traits(*map(all, zip(*(_term_traits(term, x) for term in gauge._terms), strict=True)))


def weight_traits(w: cp.Expression, x: cp.Expression, *, absolute: bool) -> Traits:
    """Return the traits of a sorted sum of whose weights only the declared sign is known."""
    if absolute:
        return Traits(True, False, x.is_nonneg(), x.is_nonpos())
    rises, falls = w.is_nonneg(), w.is_nonpos()
    nonneg = (rises and x.is_nonneg()) or (falls and x.is_nonpos())
    nonpos = (rises and x.is_nonpos()) or (falls and x.is_nonneg())
    return Traits(nonneg, nonpos, rises, falls)


def _term_traits(term: Term, x: cp.Expression) -> Traits:
    base, above, below = term.base, x.is_nonneg(), x.is_nonpos()
    if base._is_oracle:
        return Traits(True, False, False, False)
    rising, falling = _row_signs(term)
    if base._is_absolute:
        follows = bool((rising | falling).all())
        return Traits(True, False, follows and above, follows and below)
    top, bottom = (Fraction(weight) - base._offset for weight in base.weights[[0, -1]])
    increasing = (bottom >= 0 and rising.all()) or (top <= 0 and falling.all())
    decreasing = (bottom >= 0 and falling.all()) or (top <= 0 and rising.all())
    positive = (rising & above) | (falling & below)
    if base._is_gauge or base._is_maximum:
        nonneg = base._is_gauge or positive.any()
    else:
        # A sorted sum is at least the mean weight times the sum of the entries.
        negative = (rising & below) | (falling & above)
        nonneg = (positive if _exact_sum(base.weights) > 0 else negative).all()
    # The value at 0 is 0.
    nonpos = (increasing and below) or (decreasing and above)
    return Traits(*map(bool, (nonneg, nonpos, increasing, decreasing)))


def _row_signs(term: Term) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return which rows of the map surely have no negative entry, and which no positive one."""
    rows = term.rows
    rising, falling = np.ones((2, len(rows)), bool)
    rising[rows.owners[rows.data < rows.errors]] = False
    falling[rows.owners[rows.data > -rows.errors]] = False
    return rising, falling
