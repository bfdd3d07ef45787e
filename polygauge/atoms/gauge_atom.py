"""Gauges as cvxpy atoms."""

import math
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.lib.array_utils import normalize_axis_tuple

from polygauge.atoms.forms import FAMILIES, current_gauge, linear_form, parametric_form
from polygauge.atoms.internals import Epigraph, PolyhedralAtom, register_atom
from polygauge.atoms.layout import slices
from polygauge.atoms.signs import Traits, gauge_traits, weight_traits
from polygauge.gauges import Gauge
from polygauge.gauges.gauge import require_gauge
from polygauge.gauges.maps import as_map
from polygauge.gauges.max_linear import maximum_term
from polygauge.gauges.ordered_sum import OrderedSum
from polygauge.gauges.term import Term
from polygauge.gauges.weighted import AbsoluteGauge
from polygauge.inputs import Floats, Ints, as_floats

Axis = int | tuple[int, ...] | None
# The test of a hull works on a dense copy, which may exceed ten times the stored entries by this.
_MOST_FILL = 1_000_000


class GaugeAtom(PolyhedralAtom):
    """A gauge of the slices of an expression. Build it with the functions below.

    cvxpy copies an atom by passing it its arguments and then its data, so it takes
    ``(x, gauge, axes, keepdims)``, or ``(x, weights, family, axes, keepdims)`` for a sorted sum
    whose weights are an expression; the family is "sorted_l1" or "owa".
    """

    def __init__(self, *parts: Any) -> None:
        self.gauge: Gauge | str
        self.axes: tuple[int, ...]
        self.keepdims: bool
        *args, self.gauge, self.axes, self.keepdims = parts
        super().__init__(*args)

    def get_data(self) -> list[Any]:
        return [self.gauge, self.axes, self.keepdims]

    def name(self) -> str:
        words = [arg.name() for arg in self.args]
        if len(self.axes) < self.args[0].ndim:
            words.append(f"axis={self.axes[0] if len(self.axes) == 1 else self.axes}")
        if isinstance(self.gauge, str):
            return f"{self.gauge}({', '.join(words)})"
        return f"atom({self.gauge!r}, {', '.join(words)})"

    def validate_arguments(self) -> None:
        x = self.args[0]
        if x.is_complex():
            raise ValueError("x is complex; pass cp.abs(x) to penalise its moduli")
        if isinstance(self.gauge, str):
            _require_weights(self.gauge, self.args[1])
        size = self.args[1].size if isinstance(self.gauge, str) else self.gauge.size
        length = math.prod(x.shape[axis] for axis in self.axes)
        if length != size:
            along = f" along axis {self.axes}" if len(self.axes) < x.ndim else ""
            hint = ", or choose an axis" if x.ndim > 1 else ""
            is_mapped = isinstance(self.gauge, Gauge) and self.gauge._all_terms[0].map is not None
            count, unit = f"there are {size} weights", "weight"
            if is_mapped:
                count, unit = f"the gauge takes {size} coordinates", "coordinate"
            raise ValueError(
                f"{count}, but x of shape {x.shape} has {length} entries{along}; "
                f"pass one {unit} for each entry{hint}"
            )
        if x.size == 0:
            raise ValueError(f"x has shape {x.shape}; pass at least one entry")

    def shape_from_args(self) -> tuple[int, ...]:
        return tuple(
            1 if axis in self.axes else length
            for axis, length in enumerate(self.args[0].shape)
            if self.keepdims or axis not in self.axes
        )

    def sign_from_args(self) -> tuple[bool, bool]:
        return self._traits.nonneg, self._traits.nonpos

    def is_incr(self, idx: int) -> bool:
        return idx == 0 and self._traits.increasing

    def is_decr(self, idx: int) -> bool:
        return idx == 0 and self._traits.decreasing

    def numeric(self, values: list[Any]) -> Any:
        gauge = self._gauge_at(values)
        results = [
            gauge(column) if np.isfinite(column).all() else _beyond_range(gauge, column)
            for column in self._columns(values[0]).T
        ]
        return np.reshape(results, self.shape, order="F")[()]

    def jacobians(self, values: list[Any]) -> list[sp.csc_array | None]:
        gauge, positions = self._gauge_at(values), self._positions()
        slopes = np.concatenate([gauge.subgradient(c) for c in self._columns(values[0]).T])
        starts = np.arange(0, positions.size + 1, len(positions))
        matrix = sp.csc_array((slopes, positions.T.ravel(), starts), (positions.size, self.size))
        # Weights hold no variables, so cvxpy never looks at their entry.
        return [matrix, None][: len(values)]

    def epigraph(self, args: list[cp.Expression], solver: str | None) -> Epigraph:
        if self.size == 1:
            x = cp.reshape(args[0], (args[0].size, 1), order="F")
        else:
            x = cp.vec(args[0], order="F")[self._positions()]
        if isinstance(self.gauge, str):
            value, constraints = parametric_form(self.gauge, args[1], x, solver)
        else:
            value, constraints = linear_form(self.gauge, x, solver)
        return cp.reshape(value, self.shape, order="F"), constraints

    @cached_property
    def _traits(self) -> Traits:
        if isinstance(self.gauge, Gauge):
            return gauge_traits(self.gauge, self.args[0])
        x, weights = self.args
        return weight_traits(weights, x, absolute=FAMILIES[self.gauge]._is_absolute)

    def _gauge_at(self, values: list[Any]) -> Gauge:
        return current_gauge(self.gauge, values[1]) if isinstance(self.gauge, str) else self.gauge

    def _positions(self) -> Ints:
        return slices(self.args[0].shape, self.axes)

    def _columns(self, x: Any) -> Floats:
        dense = x.toarray() if sp.issparse(x) else np.asarray(x)
        return dense.ravel(order="F")[self._positions()]


register_atom(GaugeAtom)


def _beyond_range(gauge: Gauge, x: Floats) -> float:
    """Pass NaN and infinity on, like the built-in norms; elsewhere infinities could cancel."""
    return float(abs(x).max()) if isinstance(gauge, AbsoluteGauge) else math.nan


def _require_weights(family: str, weights: cp.Expression) -> None:
    if weights.variables():
        raise ValueError("w depends on a Variable; weights must be numbers or Parameters")
    if weights.is_complex():
        raise ValueError("w is complex; pass real weights")
    if weights.ndim > 2 or weights.size != max(weights.shape, default=1):
        raise ValueError(f"w has shape {weights.shape}; pass a vector")
    if not weights.parameters():
        current_gauge(family, weights.value)


def _build(x: Any, penalty: tuple[Any, ...], axis: Axis, keepdims: bool) -> GaugeAtom:
    if isinstance(x, list | tuple) and any(isinstance(entry, cp.Expression) for entry in x):
        raise TypeError("x is a list of expressions; join them with cp.hstack(x)")
    if isinstance(x, Gauge):
        raise TypeError("x is a gauge; the calls are pg.atom(g, x) and pg.sorted_l1(x, w)")
    if not isinstance(x, cp.Expression):
        x = cp.Constant(x if sp.issparse(x) else as_floats(x, "x"))
    try:
        axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    except TypeError:
        raise TypeError(f"axis must be None, an integer or a tuple of them, not {axis!r}") from None
    return GaugeAtom(x, *penalty, tuple(sorted(axes)), bool(keepdims))


def _sorted_sum(family: str, x: Any, w: Any, axis: Axis, keepdims: bool) -> GaugeAtom:
    if isinstance(w, Gauge):
        raise TypeError("w is a gauge; pass its weights, or call pg.atom(g, x)")
    if isinstance(w, cp.Constant):
        return _build(x, (current_gauge(family, w.value),), axis, keepdims)
    if isinstance(w, cp.Expression):
        return _build(x, (w, family), axis, keepdims)
    return _build(x, (FAMILIES[family](w),), axis, keepdims)


def atom(g: Gauge, x: Any, *, axis: Axis = None, keepdims: bool = False) -> cp.Expression:
    """Return ``g(x)`` as a convex, non-negative cvxpy expression.

    Parameters
    ----------
    g : Gauge
        One from ``pg.from_oracle`` can be solved only with ``method="polygauge"``.
    x : cvxpy expression or array_like
        Real. Several axes are read in column-major order, as by ``cp.vec(x, order="F")``.
    axis : int or tuple of int, optional
        Apply the gauge to each slice along these axes. By default it takes all of x.
    keepdims : bool
        Whether those axes stay in the result, with length 1.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import polygauge as pg
    >>> x = cp.Variable(2)
    >>> prob = cp.Problem(cp.Minimize(atom(pg.L1([1, 3]), x)), [cp.sum(x) == 2])
    >>> print(f"{prob.solve():.4f}")
    2.0000
    """
    require_gauge(g, "g")
    return _build(x, (g,), axis, keepdims)


def sorted_l1(x: Any, w: Any, *, axis: Axis = None, keepdims: bool = False) -> cp.Expression:
    """Return the sorted-L1 norm ``sum(w[i] * abs(x)_(i))``, with ``abs(x)_(0)`` the largest.

    ``owl`` is the same function.

    Parameters
    ----------
    x : cvxpy expression or array_like
    w : array_like, or a cvxpy expression without variables
        Non-negative and non-increasing. An array is copied; Parameters are checked at each solve.
    axis : int or tuple of int, optional
        Take the norm of each slice along these axes. By default it takes all of x.
    keepdims : bool
        Whether those axes stay in the result, with length 1.

    Examples
    --------
    >>> sorted_l1([[1, -3], [2, 2]], [2, 1], axis=-1).value
    array([7., 6.])
    """
    return _sorted_sum("sorted_l1", x, w, axis, keepdims)


owl = sorted_l1


def owa(x: Any, w: Any, *, axis: Axis = None, keepdims: bool = False) -> cp.Expression:
    """Return the ordered weighted sum ``sum(w[i] * x_(i))``, with ``x_(0)`` the largest entry.

    It is convex; increasing if no weight is negative, and non-negative if the weights sum to 0.

    Parameters
    ----------
    x : cvxpy expression or array_like
    w : array_like, or a cvxpy expression without variables
        Non-increasing, of any signs. Weights that sum to 0 up to rounding stand for
        ``w - mean(w)``. An array is copied; Parameters are checked at each solve.
    axis : int or tuple of int, optional
        Apply the function to each slice along these axes. By default it takes all of x.
    keepdims : bool
        Whether those axes stay in the result, with length 1.

    Examples
    --------
    >>> print(owa([1, 4, 2, 7], [3, 1, -1, -3]).value, owa([1, 3], [-1, -2]).value)
    20.0 -5.0
    """
    return _sorted_sum("owa", x, w, axis, keepdims)


def max_linear(x: Any, V: Any, *, axis: Axis = None, keepdims: bool = False) -> cp.Expression:
    """Return ``max(V @ x)``.

    If the convex hull of the rows holds 0, up to rounding, this is the gauge ``pg.MaxLinear(V)``
    and cvxpy knows it to be non-negative. A large, sparse V counts as such only with a zero row.

    Parameters
    ----------
    x : cvxpy expression or array_like
    V : array_like or SciPy sparse matrix
        One column for each entry of x. It is copied.
    axis : int or tuple of int, optional
        Apply the function to each slice along these axes. By default it takes all of x.
    keepdims : bool
        Whether those axes stay in the result, with length 1.

    Examples
    --------
    >>> print(max_linear([-1, -2], [[2, 0], [0, 3]]).value)
    -2.0
    """
    if isinstance(V, Gauge):
        raise TypeError("V is a gauge; pass its rows, or call pg.atom(g, x)")
    if isinstance(V, cp.Expression) and not isinstance(V, cp.Constant):
        raise TypeError("V must be numbers; for a Parameter or an expression, write cp.max(V @ x)")
    rows = as_map(V.value if isinstance(V, cp.Constant) else V, "V")
    if len(rows) * rows.width <= 10 * len(rows.data) + _MOST_FILL:
        term = maximum_term(rows)
    else:
        term = Term(OrderedSum.maximum(len(rows), is_gauge=rows.counts.min() == 0), rows)
    return _build(x, (Gauge(rows.width, (term,)),), axis, keepdims)
