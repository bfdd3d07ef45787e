"""Constraints in normal form. Their maps take the vector (x, 1), so they can hold constants."""

import copy
import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy.optimize

from polygauge.gauges.gauge import require_penalty
from polygauge.gauges.indicator import Cone
from polygauge.gauges.maps import as_map, exact_number
from polygauge.gauges.ordered_sum import OrderedSum
from polygauge.gauges.term import Term
from polygauge.inputs import LARGEST, Floats, as_floats, as_vector
from polygauge.linalg.rows import Rows


class Constraint(ABC):
    """A named constraint, as terms. Their bases are cones, unless it ``is_limit`` on their sum."""

    name: str
    terms: tuple[Term, ...]
    is_limit: bool
    is_curved = False

    def with_terms(self, terms: tuple[Term, ...]) -> "Constraint":
        """Return the constraint with other maps."""
        other = copy.copy(self)
        other.terms = terms
        return other

    @abstractmethod
    def multiplier(self, duals: list[Floats]) -> Any:
        """Return the user's multiplier, given a dual for each term."""


class Linear(Constraint):
    """``lower <= rows @ (x, 1) <= upper``. A multiplier is positive at an upper bound."""

    is_limit = False

    def __init__(self, rows: Rows, lower: Floats, upper: Floats, name: str) -> None:
        self.name, self._count, size = name, len(rows), rows.width
        is_equal = lower == upper
        above, below = ((np.isfinite(bound) & ~is_equal).nonzero()[0] for bound in (upper, lower))
        with_unit = Rows.stack([rows, Rows.picking(np.array([size - 1]), size)])
        terms, self._places = [], []
        for is_equality, picked, signs in (
            (True, is_equal.nonzero()[0], np.ones(is_equal.sum())),
            (False, np.append(above, below), np.repeat([1.0, -1.0], [len(above), len(below)])),
        ):
            if len(picked):
                bounds = np.where(signs > 0, upper[picked], lower[picked])
                units = np.full(len(picked), len(rows))
                shifted = Rows.pairing(picked, signs, units, -signs * bounds, len(with_unit))
                terms.append(Term(Cone(len(picked), is_equality), shifted @ with_unit))
                self._places.append(Rows.picking(picked, len(rows), signs))
        self.terms = tuple(terms)

    def multiplier(self, duals: list[Floats]) -> Floats:
        pairs = zip(self._places, duals, strict=True)
        return sum((places.transposed(s) for places, s in pairs), np.zeros(self._count))


class Limit(Constraint):
    """``sum of terms + affine @ (x, 1) <= 0``. The affine part becomes the last term."""

    is_limit = True

    def __init__(self, terms: tuple[Term, ...], affine: Rows, name: str) -> None:
        self.name, self.terms = name, (*terms, Term(OrderedSum.maximum(1, is_gauge=False), affine))

    def multiplier(self, duals: list[Floats]) -> float:
        return float(duals[-1][0])


class AtMost(Limit):
    """The constraint ``term(x) <= bound``: a limit on turnover or leverage, or a ball.

    Parameters
    ----------
    term : Gauge, or ``g.at(A, c)``, or a sum of those
    bound : float

    Examples
    --------
    >>> import polygauge as pg
    >>> ball = pg.AtMost(pg.L1([1, 1, 1]), 2)
    >>> pg.solve(pg.Problem(pg.LeastSquares(None, [3, -2, 0.5]), None, constraints=[ball])).x
    array([ 1.5, -0.5,  0. ])
    """

    def __init__(self, term: Any, bound: Any) -> None:
        require_penalty(term, "term")
        if not term._lifted._is_finite:
            raise ValueError(
                "term has an oracle, which a constraint cannot take; put it in the penalty, "
                "or list its vertices in a pg.MaxLinear"
            )
        as_vector(bound, "bound", 1, "constraint")
        constant = Rows.from_dense(np.array([[-exact_number(np.ravel(bound)[0])]]))
        unit = Rows.picking(np.array([term.size]), term.size + 1)
        super().__init__(term._lifted._terms, constant @ unit, f"AtMost({term!r}, {bound})")

    def __repr__(self) -> str:
        return self.name


def as_constraints(constraints: Any, size: int) -> tuple[Constraint, ...]:
    """Accept one constraint or several: SciPy's ``LinearConstraint`` and ``Bounds``, and ours."""
    listed = constraints if isinstance(constraints, list | tuple) else [constraints]
    return tuple(_as_constraint(c, f"constraints[{k}]", size) for k, c in enumerate(listed))


def _as_constraint(constraint: Any, name: str, size: int) -> Constraint:
    if isinstance(constraint, scipy.optimize.Bounds):
        rows = Rows.picking(np.arange(size), size)
    elif isinstance(constraint, scipy.optimize.LinearConstraint):
        rows = as_map(constraint.A, f"{name}.A")
    elif isinstance(constraint, Constraint):
        for term in constraint.terms:
            _require_width(term.rows.width - 1, size, name)
        return constraint
    else:
        raise TypeError(
            f"{name} is a {type(constraint).__name__}; pass scipy.optimize.LinearConstraint, "
            "scipy.optimize.Bounds, pg.AtMost or pg.NormAtMost, or write the model in cvxpy"
        )
    _require_width(rows.width, size, name)
    lower = _as_bounds(constraint.lb, f"{name}.lb", len(rows), -math.inf)
    upper = _as_bounds(constraint.ub, f"{name}.ub", len(rows), math.inf)
    return Linear(rows.widened(), lower, upper, f"{name} ({type(constraint).__name__})")


def _require_width(width: int, size: int, name: str) -> None:
    if width != size:
        raise ValueError(
            f"{name} takes {width} coordinates but the problem has {size}; "
            "give it one column for each"
        )


def _as_bounds(value: Any, name: str, count: int, absent: float) -> Floats:
    bounds = as_floats(value, name).ravel()
    if len(bounds) not in (1, count):
        raise ValueError(f"{name} has {len(bounds)} entries; pass {count}, or one for all")
    is_bad = ~((abs(bounds) <= LARGEST) | (bounds == absent))
    if is_bad.any():
        raise ValueError(
            f"{name}[{is_bad.argmax()}] is {bounds[is_bad][0]}; pass a number up to {LARGEST:g}, "
            f"or {absent} for no bound"
        )
    return np.broadcast_to(bounds, count).copy()
