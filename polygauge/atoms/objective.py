"""A cvxpy objective as a sum of weighted squares, penalties and a constant."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from polygauge.atoms.affine import Affine, read_affine
from polygauge.atoms.constants import (
    MINUS,
    Product,
    fold,
    peel,
    read_constant,
    reciprocal,
    require_vector,
    would_round,
)
from polygauge.atoms.forms import current_gauge
from polygauge.atoms.gauge_atom import GaugeAtom
from polygauge.atoms.internals import operation
from polygauge.atoms.refusal import refusal
from polygauge.gauges import L1, Gauge, LInf


class SquaresPart(NamedTuple):
    """The part ``sum(weights * residual**2)`` of an objective."""

    weights: Product
    residual: Affine


class PenaltyPart(NamedTuple):
    """The part ``gauge(argument)`` of an objective."""

    gauge: Gauge
    argument: Affine
    source: cp.Expression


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
    require_vector(expr)
    kind, args = operation(expr), expr.args
    if kind == "add":
        for arg in args:
            _add(parts, arg, weights, size)
    elif (peeled := peel(expr)) is not None:
        _add(parts, peeled[1], weights.times(peeled[0]), size)
    elif kind == "square":
        _add_square(parts, args[0], weights)
    elif kind == "abs":
        _add_l1(parts, expr, weights)
    elif size > 1:
        raise _unknown(expr)
    elif kind == "sum":
        _add(parts, args[0], weights, args[0].size)
    elif kind == "matmul":
        constant, rest = args if args[0].is_constant() else args[::-1]
        _add(parts, rest, weights.times(read_constant(constant)), rest.size)
    elif kind == "quad_over_lin":
        if not args[1].is_constant():
            raise refusal(expr, "its divisor depends on a variable")
        factor = reciprocal(args[1], expr)
        if factor.scale < 0:
            raise ValueError(f"quad_over_lin divides by {args[1]}, which must be positive")
        parts.squares.append(SquaresPart(weights.times(factor), read_affine(args[0])))
    elif kind == "norm1":
        _add_l1(parts, expr, weights)
    elif kind == "norm_inf":
        _add_penalty(parts, expr, LInf(args[0].size), args[0], weights)
    elif kind == "max" and _is_magnitudes(args[0]):
        _add_penalty(parts, expr, LInf(args[0].size), args[0].args[0], weights)
    elif type(expr) is GaugeAtom:
        gauge, factor = _gauge_of(expr)
        _add_penalty(parts, expr, gauge, args[0], weights.times(factor))
    else:
        raise _unknown(expr)


def _unknown(expr: cp.Expression) -> Exception:
    what = "a linear term" if expr.is_affine() else f"the atom {type(expr).__name__} in this form"
    return refusal(expr, f"the objective may hold squares, a penalty and constants, but not {what}")


def _is_magnitudes(expr: cp.Expression) -> bool:
    # cvxpy writes the norms of single entries as 1-norms, as in cp.norm(column, "inf").
    return operation(expr) in ("abs", "norm1") and expr.size == expr.args[0].size


def _is_length(expr: cp.Expression) -> bool:
    return operation(expr) == "norm2" and expr.size == 1


def _add_square(parts: Parts, base: cp.Expression, weights: Product) -> None:
    """Add ``sum(weights * base**2)``, where the base is affine, a 2-norm or a magnitude."""
    factor, inner = Product(), base
    while (peeled := peel(inner)) is not None:
        factor, inner = factor.times(peeled[0]), peeled[1]
    if inner.size == base.size and (_is_magnitudes(inner) or _is_length(inner)):
        weights, base = weights.times(factor).times(factor), inner.args[0]
    parts.squares.append(SquaresPart(weights, read_affine(base)))


def _gauge_of(expr: GaugeAtom) -> tuple[Gauge, Product]:
    """Return the gauge of an atom, and the scalar that was factored out of its weights."""
    if expr.gauge is not None:
        return expr.gauge, Product()
    source = expr.args[1]
    scale, factors = read_constant(source)
    weights = fold([Product(Fraction(-1 if scale < 0 else int(scale > 0)), factors)], source.size)
    if weights is None:
        raise would_round(source)
    return current_gauge(weights), Product(abs(scale))


def _add_l1(parts: Parts, expr: cp.Expression, weights: Product) -> None:
    """Add ``sum(weights * abs(expr.args[0]))``."""
    size = expr.args[0].size
    scale, factors = magnitudes(weights, expr)
    vector = fold([Product(factors=factors)], size)
    if vector is None:
        raise refusal(expr, "its weights are a product that float64 cannot hold", "multiply them")
    _add_penalty(parts, expr, L1(vector), expr.args[0], Product(scale))


def _add_penalty(
    parts: Parts, expr: cp.Expression, gauge: Gauge, argument: cp.Expression, factor: Product
) -> None:
    scaled = gauge * magnitudes(factor, expr).scale
    parts.penalties.append(PenaltyPart(scaled, read_affine(argument), expr))


def magnitudes(weights: Product, part: cp.Expression) -> Product:
    """Return weights as a product without negative factors, or refuse them if any is negative."""
    signs = np.array((weights.scale > 0) - (weights.scale < 0))
    for factor in weights.factors:
        signs = signs * np.sign(factor)
    # cvxpy lets a non-negative Parameter fall below 0 by a tolerance.
    if np.any(signs < 0):
        raise refusal(part, "it has a negative weight", "make each weight 0 or more")
    return Product(abs(weights.scale), tuple(abs(factor) for factor in weights.factors))
