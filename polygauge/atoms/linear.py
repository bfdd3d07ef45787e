"""Linear cvxpy expressions as exact sparse matrices."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from flint import fmpq

from polygauge.atoms.affine import read_matrix
from polygauge.atoms.constants import ONE, Product, read_constant, read_divisor
from polygauge.atoms.internals import operation
from polygauge.atoms.layout import SELECTIONS, positions, selected, slices
from polygauge.atoms.refusal import refusal
from polygauge.gauges.maps import as_map, require_moderate
from polygauge.inputs import Floats, Ints, as_scale
from polygauge.linalg.rows import Rows
from polygauge.rationals import rational

_NAME = "the linear map inside a penalty"
# Twice the relative error of a rounded quotient.
_ROUNDING = 2.0**-52


class Linear(NamedTuple):
    """The exact matrix ``scale * rows``, with a row for each entry in column-major order.

    The scale stays apart for as long as it can, so that the rows stay floats.
    """

    scale: Fraction
    rows: Rows

    def take(self, entries: Ints) -> "Linear":
        """Return some of the entries."""
        return Linear(self.scale, self.rows.take(entries))

    def then(self, left: Rows) -> "Linear":
        """Return the product with a matrix on the left."""
        require_moderate(left, _NAME)
        rows = left @ self.rows
        require_moderate(rows, _NAME)
        return Linear(self.scale, rows)

    def times(self, factor: Product) -> "Linear":
        """Return the product with a constant, entry by entry."""
        scale, factors = factor.simplified()
        result = Linear(self.scale * scale, self.rows)
        for values in factors:
            result = result.then(diagonal(values))
        return result

    def over(self, divisor: Product) -> "Linear":
        """Return the quotient by a constant without zeros, entry by entry."""
        result = Linear(self.scale / divisor.scale, self.rows)
        for values in divisor.factors:
            result = result.then(_inverse_diagonal(values))
        return result

    def summed(self, groups: Ints) -> "Linear":
        """Return the sum of the entries that each column of ``groups`` lists."""
        starts = np.arange(0, groups.size + 1, len(groups))
        return self.then(Rows(np.ones(groups.size), groups.T.ravel(), starts, len(self.rows)))

    def in_units(self, unit: Fraction) -> Rows:
        """Return the matrix divided by a positive number."""
        if self.scale == unit:
            return self.rows
        if not self.scale:
            return Rows.empty(self.rows.width, len(self.rows))
        return self.then(_multiple_of_identity(self.scale / unit, len(self.rows))).rows


class LinearReader:
    """Reads expressions as matrices whose columns are the entries of some variables, in turn."""

    def __init__(self, variables: Sequence[cp.Variable]) -> None:
        starts = np.cumsum([0, *(variable.size for variable in variables)]).tolist()
        self._starts = {variable.id: starts[k] for k, variable in enumerate(variables)}
        self._width = starts[-1]
        # cp.diff uses each level twice. Holding a node keeps its id from being used again.
        self._known: dict[int, tuple[cp.Expression, Linear]] = {}

    def read(self, expr: cp.Expression) -> Linear:
        """Return the matrix of an expression, or refuse one that is not linear."""
        if id(expr) not in self._known:
            self._known[id(expr)] = expr, self._evaluate(expr)
        return self._known[id(expr)][1]

    def _evaluate(self, expr: cp.Expression) -> Linear:
        kind, args = operation(expr), expr.args
        if expr.is_constant():
            return self._constant(expr)
        if kind == "variable":
            columns = self._starts[expr.id] + np.arange(expr.size)
            return Linear(ONE, Rows.picking(columns, self._width))
        if kind == "negate":
            scale, rows = self.read(args[0])
            return Linear(-scale, rows)
        if kind in SELECTIONS:
            scale, rows = _stack([self.read(arg) for arg in args])
            padded = Rows.stack([rows, Rows.empty(self._width, 1)])
            return Linear(scale, padded.take(selected(expr) % len(padded)))
        if kind == "add":
            stacked = _stack([self._broadcast(arg, expr) for arg in args])
            return stacked.summed(np.arange(len(args) * expr.size).reshape(len(args), -1))
        if kind == "sum":
            return self.read(args[0]).summed(slices(args[0].shape, expr.axis))
        if kind == "divide" and args[1].is_constant():
            divisor = _spread(read_divisor(args[1]), args[1], expr)
            return self._broadcast(args[0], expr).over(divisor)
        if kind in ("multiply", "matmul") and any(arg.is_constant() for arg in args):
            on_left = args[0].is_constant()
            constant, operand = args if on_left else args[::-1]
            if kind == "matmul" and constant.ndim and operand.ndim:
                return self._matrix_product(expr, constant, operand, on_left)
            factor = _spread(read_constant(constant), constant, expr)
            return self._broadcast(operand, expr).times(factor)
        cause = "is not supported" if expr.is_affine() else "is not linear"
        raise refusal(expr, f"the atom {type(expr).__name__} inside a penalty {cause}")

    def _constant(self, expr: cp.Expression) -> Linear:
        scale, factors = read_constant(expr)
        if scale and np.all([factor != 0 for factor in factors], axis=0).any():
            raise refusal(
                expr,
                "it shifts the argument of a penalty, which must be linear in the variable",
                "make the shifted quantity the variable",
            )
        return Linear(Fraction(0), Rows.empty(self._width, expr.size))

    def _broadcast(self, arg: cp.Expression, parent: cp.Expression) -> Linear:
        linear = self.read(arg)
        return linear if arg.size == parent.size else linear.take(_sources(arg, parent))

    def _matrix_product(
        self, expr: cp.Expression, constant: cp.Expression, operand: cp.Expression, on_left: bool
    ) -> Linear:
        if constant.ndim > 2 or operand.ndim > 2:
            raise refusal(expr, "it is a batched matrix product", "write one product for each")
        copies = 1 if operand.ndim == 1 else operand.shape[1 if on_left else 0]
        result, links = self.read(operand), _chain(constant)
        for link in links[::-1] if on_left else links:
            factor, matrix = read_matrix(link)
            if matrix.ndim == 1:
                matrix = matrix.reshape(1, -1)
            elif not on_left:
                matrix = matrix.T
            rows = as_map(matrix, "a matrix inside a penalty")
            if copies > 1:
                pair = sp.eye_array(copies), rows.sparse()
                rows = as_map(sp.kron(*(pair if on_left else pair[::-1]), format="csr"), _NAME)
            result = result.then(rows).times(factor)
        return result


def diagonal(values: Floats) -> Rows:
    """Return the diagonal matrix, without storing its zeros."""
    kept = values.nonzero()[0]
    return Rows(values[kept], kept, kept.searchsorted(np.arange(len(values) + 1)), len(values))


def _inverse_diagonal(values: Floats) -> Rows:
    with np.errstate(over="ignore"):
        data = 1 / values
    error = np.where(abs(np.frexp(values)[0]) == 0.5, 0.0, _ROUNDING * abs(data))
    steps = np.arange(len(values) + 1)
    return Rows(data, steps[:-1], steps, len(values), error, partial(_inverse_row, values.copy()))


def _inverse_row(values: Floats, row: int) -> dict[int, fmpq]:
    return {row: 1 / rational(float(values[row]))}


def _multiple_of_identity(factor: Fraction, size: int) -> Rows:
    as_scale(abs(factor), "a factor inside a penalty")
    data, steps = np.full(size, float(factor)), np.arange(size + 1)
    error = _ROUNDING * abs(data) * (Fraction(float(factor)) != factor)
    return Rows(data, steps[:-1], steps, size, error, partial(_multiple_row, factor))


def _multiple_row(factor: Fraction, row: int) -> dict[int, fmpq]:
    return {row: rational(factor)}


def _stack(parts: list[Linear]) -> Linear:
    if len(parts) == 1:
        return parts[0]
    units = {abs(part.scale) for part in parts if part.scale}
    unit = units.pop() if len(units) == 1 else ONE
    return Linear(unit, Rows.stack([part.in_units(unit) for part in parts]))


def _chain(constant: cp.Expression) -> list[cp.Expression]:
    """Return the matrices that a constant is the product of; cvxpy's own product would round."""
    if operation(constant) == "matmul" and all(arg.ndim == 2 for arg in constant.args):
        return [link for arg in constant.args for link in _chain(arg)]
    return [constant]


def _sources(arg: cp.Expression, parent: cp.Expression) -> Ints:
    """Return the entry of an operand that broadcasting puts at each entry of the result."""
    return np.broadcast_to(positions(arg.shape), parent.shape).ravel(order="F")


def _spread(value: Product, arg: cp.Expression, parent: cp.Expression) -> Product:
    return value if arg.size in (1, parent.size) else value.take(_sources(arg, parent))
