"""Affine cvxpy expressions as lists of terms, with their matrices borrowed."""

from typing import Any, NamedTuple

import cvxpy as cp
import scipy.sparse as sp

from polygauge.atoms.constants import (
    MINUS,
    Product,
    exact_array,
    is_aligned,
    peel,
    peel_all,
    read_constant,
    reciprocal,
)
from polygauge.atoms.internals import index_key, operation
from polygauge.atoms.refusal import refusal


class Term(NamedTuple):
    """The vector ``coefficient * (matrix @ variable)``, entry by entry.

    No matrix means the variable itself, repeated if it is a scalar. No variable means 1.
    """

    coefficient: Product
    variable: cp.Variable | None = None
    matrix: Any = None

    def times(self, factor: Product) -> "Term":
        """Return the term multiplied by a constant."""
        return Term(self.coefficient.times(factor), self.variable, self.matrix)


class Affine(NamedTuple):
    """The vector ``outer * sum(terms)`` of ``size`` entries, and the expression that it is."""

    outer: Product
    terms: list[Term]
    size: int
    source: cp.Expression


def read_affine(expr: cp.Expression) -> Affine:
    """Return an expression, in column-major order, as a sum of terms and the factors around it."""
    outer, inner = peel_all(expr)
    return Affine(outer, _terms(inner), expr.size, expr)


def _terms(expr: cp.Expression) -> list[Term]:
    kind = operation(expr)
    if kind == "variable":
        return [Term(Product(), expr)]
    if kind == "add" and is_aligned(expr):
        return [term for arg in expr.args for term in _terms(arg)]
    if (peeled := peel(expr)) is not None:
        return [term.times(peeled[0]) for term in _terms(peeled[1])]
    if expr.is_constant():
        return [Term(read_constant(expr))]
    if kind == "matmul":
        return _matrix_product(expr)
    raise refusal(expr, "it is not a whole variable, a constant, a multiple or X @ b")


def _matrix_product(expr: cp.Expression) -> list[Term]:
    on_left = expr.args[0].is_constant()
    constant, operand = expr.args if on_left else expr.args[::-1]
    if any(part.size != max(part.shape, default=1) for part in (expr, operand)):
        raise refusal(expr, "the matrix multiplies more than a vector")
    terms = _terms(operand)
    if operand.size == 1 or constant.size == 1:
        factor = read_constant(constant)
        return [term.times(factor) for term in terms]
    if constant.ndim > 2 or operand.ndim > 2:
        raise refusal(expr, "it is a batched matrix product")
    (scale, factors), variable, inner = terms[0]
    if len(terms) > 1 or factors or inner is not None or getattr(variable, "size", 1) == 1:
        raise refusal(expr, "the matrix multiplies more than a bare variable")
    factor, matrix = read_matrix(constant)
    if matrix.ndim == 1:
        matrix = matrix.reshape(1, -1)
    elif not on_left:
        matrix = matrix.T
    return [Term(factor.times(Product(scale)), variable, matrix)]


def read_matrix(expr: cp.Expression) -> tuple[Product, Any]:
    """Return a scalar and an array, dense or sparse, that make up a constant matrix."""
    kind = operation(expr)
    if kind == "data":
        return Product(), expr.value
    if kind == "reshape" and expr.shape == expr.args[0].shape:
        return read_matrix(expr.args[0])
    # cvxpy's own evaluation of the next two would densify a sparse matrix.
    if kind == "transpose" and expr.get_data() == [None]:
        factor, matrix = read_matrix(expr.args[0])
        return factor, matrix.T
    if kind == "index":
        factor, matrix = read_matrix(expr.args[0])
        return factor, (sp.csc_array(matrix) if sp.issparse(matrix) else matrix)[index_key(expr)]
    if kind == "negate":
        factor, matrix = read_matrix(expr.args[0])
        return factor.times(MINUS), matrix
    if kind in ("multiply", "divide"):
        rest, scalar = sorted(expr.args, key=_is_scalar) if kind == "multiply" else expr.args
        if _is_scalar(scalar) and rest.shape == expr.shape:
            factor, matrix = read_matrix(rest)
            number = read_constant(scalar) if kind == "multiply" else reciprocal(scalar, expr)
            return factor.times(number), matrix
    return Product(), exact_array(expr)


def _is_scalar(expr: cp.Expression) -> bool:
    return bool(expr.size == 1 or (operation(expr) == "broadcast" and expr.args[0].size == 1))
