"""A cvxpy objective as a sum of weighted squares, penalties and a constant."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import cvxpy as cp

from polygauge.atoms.affine import Affine, read_affine
from polygauge.atoms.constants import (
    MINUS,
    Product,
    peel,
    peel_all,
    read_constant,
    read_divisor,
    reciprocal,
    require_aligned,
)
from polygauge.atoms.internals import operation
from polygauge.atoms.layout import slices
from polygauge.atoms.penalties import PenaltyPart, is_magnitudes, is_penalty
from polygauge.atoms.refusal import refusal


class SquaresPart(NamedTuple):
    """The part ``sum(weights * residual**2)`` of an objective."""

    weights: Product
    residual: Affine


@dataclass
class Parts:
    """What an objective to be minimised adds up."""

    squares: list[SquaresPart] = field(default_factory=list)
    penalties: list[PenaltyPart] = field(default_factory=list)
    offset: Fraction = Fraction(0)


def read_objective(objective: cp.Minimize | cp.Maximize) -> Parts:
    """Return the parts of an objective, negated if it is to be maximised."""
    parts = Parts()
    _add(parts, objective.expr, MINUS if isinstance(objective, cp.Maximize) else Product(), 1)
    return parts


def _add(parts: Parts, expr: cp.Expression, weights: Product, size: int) -> None:
    """Add ``sum(weights * expr)``, over ``size`` entries, to the parts."""
    if expr.size == 1 and size > 1:
        weights, size = Product(weights.total(size)), 1
    if expr.is_constant():
        parts.offset += weights.times(read_constant(expr)).total(size)
        return
    kind, args = operation(expr), expr.args
    if kind == "add":
        for arg in args:
            require_aligned(arg, expr)
            _add(parts, arg, weights, size)
    elif kind == "divide" and expr.is_affine() and read_divisor(args[1]).factors:
        # A map can hold the reciprocals exactly, which the weights cannot.
        parts.penalties.append(PenaltyPart(weights, expr))
    elif (peeled := peel(expr)) is not None:
        _add(parts, peeled[1], weights.times(peeled[0]), size)
    elif kind == "square":
        _add_square(parts, args[0], weights)
    elif kind == "sum":
        _add(parts, args[0], weights.spread(slices(args[0].shape, expr.axis)), args[0].size)
    elif kind == "matmul" and size == 1:
        constant, rest = args if args[0].is_constant() else args[::-1]
        _add(parts, rest, weights.times(read_constant(constant)), rest.size)
    elif kind == "quad_over_lin" and size == 1:
        if not args[1].is_constant():
            raise refusal(expr, "its divisor depends on a variable")
        factor = reciprocal(args[1], expr)
        if factor.scale < 0:
            raise ValueError(f"quad_over_lin divides by {args[1]}, which must be positive")
        parts.squares.append(SquaresPart(weights.times(factor), read_affine(args[0])))
    elif is_penalty(expr):
        parts.penalties.append(PenaltyPart(weights, expr))
    else:
        raise _unknown(expr)


def _unknown(expr: cp.Expression) -> Exception:
    if operation(expr) == "broadcast":
        require_aligned(expr.args[0], expr)
    if operation(expr) == "norm2":
        return refusal(
            expr,
            "a 2-norm that is not squared, as in the isotropic cp.tv of a matrix, is not "
            "polyhedral",
            "for total variation add cp.sum(cp.abs(cp.diff(U, axis=k))) over the axes",
        )
    return refusal(
        expr,
        "the objective may hold squares, polyhedral penalties and constants, but not the atom "
        f"{type(expr).__name__} in this form",
    )


def _is_length(expr: cp.Expression) -> bool:
    return operation(expr) == "norm2" and expr.size == 1


def _add_square(parts: Parts, base: cp.Expression, weights: Product) -> None:
    """Add ``sum(weights * base**2)``, where the base is affine, a 2-norm or a magnitude."""
    factor, inner = peel_all(base)
    if inner.size == base.size and (is_magnitudes(inner) or _is_length(inner)):
        weights, base = weights.times(factor).times(factor), inner.args[0]
    parts.squares.append(SquaresPart(weights, read_affine(base)))
