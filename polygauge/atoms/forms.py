"""Linear forms: each gauge as a small linear programme, for all columns of a matrix at once.

New variables have a column for each column of x, and their first rows bound ``abs(x)`` or
equal x. Weights multiply them alone, so Parameters in the weights and in x together stay DPP.
"""

from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from polygauge.atoms.internals import Epigraph
from polygauge.atoms.network import count_comparators, sorting_network
from polygauge.atoms.refusal import UnsupportedModelError
from polygauge.gauges import Gauge, SortedL1
from polygauge.gauges.ordered_sum import OrderedSum
from polygauge.gauges.weighted import WeightedGauge
from polygauge.inputs import Floats, Ints

# How many rows of the assignment form cost a solver as much as one comparator, as measured on
# least squares. ECOS and HiGHS gain nothing from a network, which fills a factorisation in and has
# many more variables to pivot on; they get one only to save memory, from a million rows.
_ROWS_PER_COMPARATOR = {"SCS": 7, "OSQP": 7, "ECOS": 42, "HIGHS": 42}
_USUAL_ROWS_PER_COMPARATOR = 11
# The atoms whose weights may be an expression.
FAMILIES: dict[str, type[SortedL1 | OrderedSum]] = {"sorted_l1": SortedL1, "owa": OrderedSum}


def linear_form(gauge: Gauge, x: cp.Expression, solver: str | None) -> Epigraph:
    """Return the gauge of each column of the affine matrix x."""
    if not gauge._is_finite:
        raise UnsupportedModelError(
            f"{gauge!r} is known only through an oracle, and cvxpy's solvers need all its "
            'inequalities; add it to the objective and use prob.solve(method="polygauge"), '
            "or list its vertices in pg.MaxLinear"
        )
    if not gauge._terms:
        return _weighted_sum(x, np.zeros(gauge.size))
    values, constraints = [], []
    for base, rows in gauge._terms:
        value, more = _base_form(base, x if rows is None else rows.sparse().tocsc() @ x, solver)
        values.append(value)
        constraints += more
    return sum(values[1:], values[0]), constraints


def _base_form(base: WeightedGauge, x: cp.Expression, solver: str | None) -> Epigraph:
    weights, scale, absolute = base.weights, float(base.scale), base._is_absolute
    if isinstance(base, OrderedSum):
        weights = weights - float(base._offset)
    if base._is_maximum:
        return _maximum(x, scale * weights[0])
    if absolute and (not base._ordered or weights[0] == weights[-1]):
        return _weighted_sum(x, scale * weights)
    levels, counts = np.unique(weights[weights != 0], return_counts=True)
    if weights[0] == weights[-1]:
        z = cp.Variable(x.shape)
        return (scale * weights) @ z, [z == x]
    if prefers_network(base.size, len(levels), solver):
        return _network(x, scale * weights, absolute)
    return _assignment(x, levels, counts, scale, absolute)


def parametric_form(
    family: str, weights: cp.Expression, x: cp.Expression, solver: str | None
) -> Epigraph:
    """Return the sorted sum of each column of x, for weights that may change between solves.

    The form ignores ties even where cvxpy has put values in place of the Parameters: it reuses a
    solver's workspace from one solve to the next, so the structure must stay the same.
    """
    size, absolute = x.shape[0], FAMILIES[family]._is_absolute
    vector = cp.vec(weights, order="F")
    if prefers_network(size, size, solver):
        value, constraints = _network(x, vector, absolute)
    else:
        # A constant zero would drop out of the matrix, and OSQP would then keep its old one.
        if not weights.parameters():
            vector = cp.Parameter(size, value=current_gauge(family, weights.value).weights)
        value, constraints = _assignment(x, vector, np.ones(size), 1.0, absolute)
    if weights.parameters():
        # cvxpy compiles once, but asks this zero for its value at every solve.
        value = value + cp.CallbackParam(partial(_zero_if_valid, family, weights))
    return value, constraints


def _zero_if_valid(family: str, weights: cp.Expression) -> float:
    current_gauge(family, weights.value)
    return 0.0


def current_gauge(family: str, weights: Any) -> WeightedGauge:
    """Return the sorted sum for the value of a weight expression, or say what is wrong."""
    return FAMILIES[family](weights.toarray() if sp.issparse(weights) else weights)


def prefers_network(size: int, levels: int, solver: str | None) -> bool:
    """Whether a sorting network beats the assignment form for so many distinct weights."""
    cost = _ROWS_PER_COMPARATOR.get(solver or "", _USUAL_ROWS_PER_COMPARATOR)
    # Beyond six wires there are two comparators for each, which settles most cases uncounted.
    return levels > 2 * cost and size * levels > cost * count_comparators(size)


def _weighted_sum(x: cp.Expression, weights: Floats) -> Epigraph:
    z = cp.Variable(x.shape)
    return weights @ z, [z >= x, z >= -x]


def _maximum(x: cp.Expression, weight: float) -> Epigraph:
    top = cp.Variable((1, x.shape[1]))
    return weight * top[0], [np.ones((x.shape[0], 1)) @ top >= x]


def _inputs(u: cp.Expression, x: cp.Expression, absolute: bool) -> list[cp.Constraint]:
    """Tie the entries that get sorted to x."""
    return [u >= x, u >= -x] if absolute else [u == x]


def _assignment(
    x: cp.Expression, levels: Any, counts: Any, scale: float, absolute: bool
) -> Epigraph:
    """The dual of assigning coordinates to weights, with a row for each coordinate and level.

    It is ``min sum(t) + counts @ q`` where ``t[i] + q[k] >= levels[k] * u[i]`` and ``t >= 0``.
    """
    size, count = x.shape[0], len(counts)
    width = 2 * size + count
    z = cp.Variable((width, x.shape[1]))
    level, u = np.divmod(np.arange(size * count), size)
    t, q = size + u, 2 * size + level
    if isinstance(levels, cp.Expression):
        # cvxpy 1.8.0 compiles the broadcast of a Parameter wrongly, so repeat it by indexing.
        repeated = levels[np.tile(level[:, None], x.shape[1])]
        products = cp.multiply(repeated, _rows(width, (1, u)) @ z)
        covered = _rows(width, (1, t), (1, q)) @ z >= products
    else:
        covered = _rows(width, (-levels[level], u), (1, t), (1, q)) @ z >= 0
    cost = scale * np.concatenate([np.zeros(size), np.ones(size), counts])
    return cost @ z, [*_inputs(z[:size], x, absolute), covered, z[size : 2 * size] >= 0]


def _network(x: cp.Expression, weights: Any, absolute: bool) -> Epigraph:
    """A sorting network whose comparators keep the sum, and may overshoot the larger input.

    Overshooting moves mass towards larger weights, so the least cost is that of sorting. This is
    the dual of Goemans's description of the permutahedron (2015).
    """
    size = x.shape[0]
    first, second, outputs = sorting_network(size)
    width = size + 2 * len(first)
    # cvxpy holds a dense (objective's variables) x (Parameters) array, so the outputs stand apart.
    inner, ranked = cp.Variable((width - size, x.shape[1])), cp.Variable(x.shape)
    z = cp.vstack([inner, ranked])
    row_of = np.concatenate([np.delete(np.arange(width), outputs), outputs]).argsort()
    first, second = row_of[first], row_of[second]
    larger, smaller = row_of[size::2], row_of[size + 1 :: 2]
    dominates = _rows(width, (1, np.tile(larger, 2)), (-1, np.concatenate([first, second])))
    keeps_sum = _rows(width, (1, larger), (1, smaller), (-1, first), (-1, second))
    constraints = [*_inputs(inner[:size], x, absolute), dominates @ z >= 0, keeps_sum @ z == 0]
    return weights @ ranked, constraints


def _rows(width: int, *entries: tuple[Any, Ints]) -> sp.csc_array:
    """Return the matrix whose row r has ``values[r]`` at ``columns[r]``, for each such pair."""
    columns = np.column_stack([columns for _, columns in entries])
    values = np.empty(columns.shape)
    for k, (value, _) in enumerate(entries):
        values[:, k] = value
    starts = np.arange(0, columns.size + 1, len(entries))
    return sp.csr_array((values.ravel(), columns.ravel(), starts), (len(columns), width)).tocsc()
