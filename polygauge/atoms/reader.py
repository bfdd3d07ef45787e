"""A cvxpy problem restated, exactly, as a ``Problem``."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from polygauge.atoms.affine import Affine, Term
from polygauge.atoms.constants import ONE, Product, fold, magnitudes
from polygauge.atoms.internals import require_well_posed
from polygauge.atoms.objective import Parts, SquaresPart, read_objective
from polygauge.atoms.penalties import read_penalties
from polygauge.atoms.refusal import UnsupportedModelError, refusal
from polygauge.gauges import Gauge
from polygauge.inputs import Floats, as_vector, require_in_range
from polygauge.problem import LeastSquares, Loss, Problem

_MOST_ROW_FACTORS = 3


@dataclass(frozen=True, eq=False)
class Reading:
    """A ``Problem``, and the cvxpy variables that stand for its unknowns.

    The problem's x is ``coefficients`` in column-major order. Its intercept is ``intercept_sign``
    times the variable ``intercept``.
    """

    problem: Problem
    coefficients: cp.Variable
    intercept: cp.Variable | None
    intercept_sign: int

    def values(self) -> tuple[Floats, float | None]:
        """Return x and the intercept (None without one) at the variables' current values."""
        x = _value_of(self.coefficients)
        if self.intercept is None:
            return x, None
        value = float(_value_of(self.intercept)[0])
        # A variable that cancels out of the model is no intercept.
        return x, self.intercept_sign * value + 0.0 if self.problem.loss.has_intercept else None

    def flattened(self, value: Any) -> Any:
        """Return a value of the coefficient variable as x; other shapes stay as they are."""
        return np.ravel(value, order="F") if np.shape(value) == self.coefficients.shape else value

    def by_variable(self, x: Floats, intercept: float | None) -> dict[int, Floats]:
        """Return the value of each variable, by id, at a point of the problem."""
        values = {self.coefficients.id: x.reshape(self.coefficients.shape, order="F").copy()}
        if self.intercept is not None:
            value = self.intercept_sign * (intercept or 0.0) + 0.0
            values[self.intercept.id] = np.full(self.intercept.shape, value)
        return values


def _value_of(variable: cp.Variable) -> Floats:
    if variable.value is None:
        raise ValueError(
            f"the variable {variable.name()} has no value; solve the problem or set its .value"
        )
    return as_vector(np.ravel(variable.value, order="F"), f"{variable.name()}.value").copy()


def read_problem(prob: cp.Problem) -> Reading:
    """Restate a cvxpy problem as ``0.5 * sum(W * (y - X @ x - intercept)**2) + g(x) + constant``.

    The result equals the model in exact arithmetic, at the Parameters' current values. ``Maximize``
    is read as minimising the negative. Nothing is compiled, and X is borrowed.

    Parameters
    ----------
    prob : cvxpy.Problem

    Returns
    -------
    Reading
        ``.problem`` is the ``Problem``; ``.values()`` gives x and the intercept.

    Raises
    ------
    UnsupportedModelError
        If any part of the model cannot be restated exactly.

    Examples
    --------
    >>> b = cp.Variable(2)
    >>> read_problem(cp.Problem(cp.Minimize(cp.sum_squares(b - 1) / 8 + 3 * cp.norm1(b)))).problem
    Problem(0.25 * LeastSquares(2 x 2), 3 * L1([1, 1]))
    """
    if not isinstance(prob, cp.Problem):
        raise TypeError(f"prob must be a cvxpy Problem, not {type(prob).__name__}")
    require_well_posed(prob)
    _require_unconstrained(prob)
    parts = read_objective(prob.objective)
    if not parts.squares:
        raise refusal(prob.objective, "it has no least-squares term in a variable")
    # Try both signs of the intercept and, with two scalars and no penalty, both roles.
    refusals = []
    for coefficients, gauge in _candidates(prob, parts):
        intercept = _find_intercept(prob, coefficients)
        for sign in (1,) if intercept is None else (1, -1):
            try:
                loss = _read_loss(parts.squares, coefficients, sign)
            except UnsupportedModelError as error:
                refusals.append(error)
                continue
            problem = Problem(loss, gauge, _offset=parts.offset)
            return Reading(problem, coefficients, intercept, sign)
    raise refusals[0]


def _require_unconstrained(prob: cp.Problem) -> None:
    if prob.constraints:
        raise refusal(prob.constraints[0], "constraints are not supported")
    for variable in prob.variables():
        for name, setting in variable.attributes.items():
            if setting is not None and setting is not False:
                raise refusal(variable, f"the variable's attribute {name} is not supported")


def _candidates(prob: cp.Problem, parts: Parts) -> list[tuple[cp.Variable, Gauge]]:
    """Return the variables that could be the coefficients, each with its penalty."""
    penalised: dict[int, cp.Variable] = {}
    for part in parts.penalties:
        penalised |= {variable.id: variable for variable in part.source.variables()}
        if len(penalised) > 1:
            names = " and ".join(variable.name() for variable in penalised.values())
            raise refusal(
                part.source,
                f"penalties and linear terms must all be in one variable, not in {names}",
                "join them in one Variable",
            )
    size = max(variable.size for variable in prob.variables())
    variables = list(penalised.values()) or [v for v in prob.variables() if v.size == size]
    return [(variable, read_penalties(parts.penalties, variable)) for variable in variables]


def _find_intercept(prob: cp.Problem, coefficients: cp.Variable) -> cp.Variable | None:
    others = [variable for variable in prob.variables() if variable.id != coefficients.id]
    for count, variable in enumerate(others):
        if count or variable.size > 1:
            raise refusal(
                variable,
                f"beside the coefficients {coefficients.name()}, only one scalar intercept is "
                "supported",
            )
    return others[0] if others else None


def _read_loss(parts: list[SquaresPart], coefficients: cp.Variable, sign: int) -> Loss:
    """Return the sum of the parts, with ``sign`` times the other variable as the intercept."""
    first, *others = (_read_squares(part, coefficients, sign) for part in parts)
    return sum(others, first)


def _read_squares(part: SquaresPart, coefficients: cp.Variable, sign: int) -> Loss:
    residual = part.residual
    constants, linear, shifts = [], [], []
    for term in residual.terms:
        if term.variable is None:
            constants.append(term.coefficient)
        elif term.variable.id != coefficients.id:
            shifts.append(term.coefficient.simplified())
        elif term.coefficient.scale:
            linear.append(term)
    if any(shift.factors for shift in shifts):
        raise refusal(residual.source, "its intercept does not shift all rows alike")
    shift = sum((product.scale for product in shifts), Fraction(0))

    # Find a unit with residual = outer * unit * (X @ b + intercept - y), and X and y in floats.
    slope = sum((term.coefficient.scale for term in linear), Fraction(0))
    units = [sign * shift] if shift else [slope, *(c.scale for c in constants), ONE]
    for unit in filter(None, units):
        y = fold([constant.times(Product(-1 / unit)) for constant in constants], residual.size)
        terms = [term.times(Product(1 / unit)) for term in linear]
        loss = None if y is None else _least_squares(terms, y, coefficients.size, bool(shift))
        if loss is not None:
            root = residual.outer.times(Product(unit))
            return _weighted(loss, part.weights.times(root).times(root), residual)
    raise refusal(
        residual.source,
        "it has no form y - X @ b - c that keeps X as it is and y unrounded",
        "compute X and y with NumPy, and give the intercept c the same factor as X @ b",
    )


def _least_squares(terms: list[Term], y: Floats, size: int, intercept: bool) -> Loss | None:
    """Return the loss whose design is the sum of the terms' matrices, if that is exact."""
    X = terms[0].matrix if terms else sp.csc_array((len(y), size))
    if terms:
        diagonal = fold([term.coefficient for term in terms], len(y))
        if diagonal is None or any(term.matrix is not X for term in terms):
            return None
        if X is not None:
            # A single row may have been broadcast.
            if X.shape[0] != len(y) or (diagonal != 1).any():
                return None
        elif size == 1:
            X = diagonal[:, None]
        elif (diagonal != 1).any():
            X = sp.diags_array(diagonal, format="csc")
    return LeastSquares(X, y, intercept=intercept)


def _weighted(loss: Loss, weights: Product, residual: Affine) -> Loss:
    """Return the loss whose squares have these weights in place of 1/2."""
    scale, factors = magnitudes(weights.simplified(), residual.source)
    if len(factors) > _MOST_ROW_FACTORS:
        raise refusal(
            residual.source,
            f"the weight of each square is a product of more than {_MOST_ROW_FACTORS} arrays",
            "multiply them with NumPy",
        )
    for factor in factors:
        require_in_range(factor, "a vector that weights the squares")
    return Loss((replace(loss._pieces[0], row_factors=factors),)) * (2 * scale)
