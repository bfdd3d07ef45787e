"""Gauges as cvxpy atoms."""

import math
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.lib.array_utils import normalize_axis_tuple

from polygauge.atoms.forms import current_gauge, linear_form, parametric_form
from polygauge.atoms.internals import Epigraph, PolyhedralAtom, register_atom
from polygauge.gauges import L1, Gauge, SortedL1
from polygauge.gauges.gauge import require_gauge
from polygauge.inputs import Floats, Ints, as_floats

Axis = int | tuple[int, ...] | None


class GaugeAtom(PolyhedralAtom):
    """A gauge of the slices of an expression. Build it with ``atom`` or ``sorted_l1``.

    cvxpy copies an atom by passing it its arguments and then its data, so it takes
    ``(x, gauge, axes, keepdims)``, or ``(x, weights, None, axes, keepdims)`` for the sorted-L1 norm
    whose weights are an expression.
    """

    def __init__(self, *parts: Any) -> None:
        self.gauge: Gauge | None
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
        if self.gauge is None:
            return f"sorted_l1({', '.join(words)})"
        return f"atom({self.gauge!r}, {', '.join(words)})"

    def validate_arguments(self) -> None:
        x = self.args[0]
        if x.is_complex():
            raise ValueError("x is complex; pass cp.abs(x) to penalise its moduli")
        if self.gauge is None:
            _require_weights(self.args[1])
        size = self.args[1].size if self.gauge is None else self.gauge.size
        length = math.prod(x.shape[axis] for axis in self.axes)
        if length != size:
            along = f" along axis {self.axes}" if len(self.axes) < x.ndim else ""
            hint = ", or choose an axis" if x.ndim > 1 else ""
            raise ValueError(
                f"there are {size} weights, but x of shape {x.shape} has {length} entries{along}; "
                f"pass one weight for each entry{hint}"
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
        return True, False

    def is_incr(self, idx: int) -> bool:
        return idx == 0 and self._grows_with_magnitudes() and self.args[0].is_nonneg()

    def is_decr(self, idx: int) -> bool:
        return idx == 0 and self._grows_with_magnitudes() and self.args[0].is_nonpos()

    def numeric(self, values: list[Any]) -> Any:
        gauge = self._gauge_at(values)
        # Like the built-in norms, pass NaN and infinity on.
        results = [
            gauge(column) if np.isfinite(column).all() else abs(column).max()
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
        if self.gauge is None:
            value, constraints = parametric_form(args[1], x, solver)
        else:
            value, constraints = linear_form(self.gauge, x, solver)
        return cp.reshape(value, self.shape, order="F"), constraints

    def _grows_with_magnitudes(self) -> bool:
        return self.gauge is None or isinstance(self.gauge, SortedL1 | L1)

    def _gauge_at(self, values: list[Any]) -> Gauge:
        return current_gauge(values[1]) if self.gauge is None else self.gauge

    def _positions(self) -> Ints:
        """Return column-major positions in x, with a column for each entry of the atom."""
        x = self.args[0]
        grid = np.arange(x.size).reshape(x.shape, order="F")
        return np.moveaxis(grid, self.axes, range(len(self.axes))).reshape(-1, self.size, order="F")

    def _columns(self, x: Any) -> Floats:
        dense = x.toarray() if sp.issparse(x) else np.asarray(x)
        return dense.ravel(order="F")[self._positions()]


register_atom(GaugeAtom)


def _require_weights(weights: cp.Expression) -> None:
    if weights.variables():
        raise ValueError("w depends on a Variable; weights must be numbers or Parameters")
    if weights.is_complex():
        raise ValueError("w is complex; pass real weights")
    if weights.ndim > 2 or weights.size != max(weights.shape, default=1):
        raise ValueError(f"w has shape {weights.shape}; pass a vector")
    if not weights.parameters():
        current_gauge(weights.value)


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


def atom(g: Gauge, x: Any, *, axis: Axis = None, keepdims: bool = False) -> cp.Expression:
    """Return ``g(x)`` as a convex, non-negative cvxpy expression.

    Parameters
    ----------
    g : Gauge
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
    if isinstance(w, cp.Constant):
        return _build(x, (current_gauge(w.value),), axis, keepdims)
    if isinstance(w, cp.Expression):
        return _build(x, (w, None), axis, keepdims)
    if isinstance(w, Gauge):
        raise TypeError("w is a gauge; pass its weights, or call pg.atom(g, x)")
    return _build(x, (SortedL1(w),), axis, keepdims)


owl = sorted_l1
