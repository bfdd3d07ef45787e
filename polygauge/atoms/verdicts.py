"""What the certificate of a restated problem says about the user's own model."""

import math
import warnings
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from polygauge.atoms.reader import Reading
from polygauge.atoms.refusal import quoted
from polygauge.certify import Certificate, Verdict
from polygauge.gauges import Pattern
from polygauge.inputs import Floats, as_vector
from polygauge.linalg.rows import Rows
from polygauge.problem import Problem
from polygauge.problem.constraints import Linear
from polygauge.solvers import NoMinimiserWarning, Solution, UnprovedWarning, solve, verify

# The share of the largest entry within which a point counts as a minimiser up to rounding.
_ROUNDING = 2.0**-27
_MOST_LISTED = 6


def solve_quietly(problem: Problem, **options: Any) -> Solution:
    """Solve without the warnings, which would speak of the restated problem."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnprovedWarning)
        warnings.simplefilter("ignore", NoMinimiserWarning)
        return solve(problem, **options)


def undecided(x: Floats, pattern: Pattern, value: float, tol: float, reason: str) -> Certificate:
    """Return the certificate that claims nothing."""
    verdicts = dict.fromkeys(["optimal", "pattern_holds", "unique", "feasible"], Verdict.UNDECIDED)
    bounds = dict.fromkeys(["upper", "gap", "distance"], math.inf) | {"lower": -math.inf}
    fields: dict[str, Any] = verdicts | bounds
    return Certificate(
        **fields,
        pattern=pattern,
        x=x,
        intercept=0.0,
        tol=tol,
        repaired=None,
        _objective=value,
        _method="floating point, without a proof",
        _obstacle=reason,
        _advice=(None, {}),
    )


def restated(prob: cp.Problem, reading: Reading, found: Certificate) -> Certificate:
    """Return what the certificate of a solver's point proves about the model."""
    if not (reading.is_lifted or reading.inexact):
        return _in_users_words(prob, reading, found)
    x = found.x[: reading.size]
    pattern = reading.penalty._pattern(x)
    if reading.inexact:
        blank = undecided(x, pattern, found._objective, found.tol, reading.inexact)
        return replace(blank, intercept=found.intercept)
    if found.infeasible or found.unbounded:
        return _in_users_words(prob, reading, replace(found, x=x, pattern=pattern))
    # An auxiliary variable can be to blame for any refutation, and can hide an error in x.
    is_minimiser = bool(found.optimal) and _is_rounding(found.distance, x, found.tol)
    shows_pattern = reading.problem.penalty._pattern(found.x) == found.pattern
    return replace(
        found,
        optimal=_proved_if(is_minimiser),
        feasible=_proved_if(is_minimiser),
        pattern_holds=_proved_if(bool(found.pattern_holds) and shows_pattern),
        unique=_proved_if(bool(found.unique)),
        gap=math.inf,
        x=x,
        pattern=pattern,
        repaired=None if found.repaired is None else found.repaired[: reading.size],
        _obstacle=found._obstacle or "that cannot be told apart from the auxiliary variables",
    )


def _is_rounding(distance: float, x: Floats, tol: float) -> bool:
    # An enclosure of exact zeros still has the width of an underflow.
    return bool(distance <= min(tol, _ROUNDING) * abs(x).max() + 2.0**-900)


def _proved_if(holds: bool) -> Verdict:
    return Verdict.PROVED if holds else Verdict.UNDECIDED


def _in_users_words(prob: cp.Problem, reading: Reading, found: Certificate) -> Certificate:
    if found.unbounded:
        return replace(found, ray=found.ray[: reading.size])
    if not found.infeasible:
        return found
    owners = dict.fromkeys(reading.owners[k] for k in found.clashing)
    ray = as_dual_values(reading.duals(found.ray))
    names = [o if isinstance(o, str) else _describe(o, prob.constraints[o], ray[o]) for o in owners]
    return replace(
        found,
        ray=ray,
        clashing=tuple(owner for owner in owners if isinstance(owner, int)),
        _obstacle=f"no point meets these constraints together: {'; '.join(names)}",
    )


def as_dual_values(duals: list[list[Any]]) -> tuple[Any, ...]:
    """Return the values of each constraint's dual variables as its ``dual_value`` would."""
    return tuple(own[0] if len(own) == 1 else own for own in duals)


def _describe(place: int, constraint: cp.Constraint, multiplier: Any) -> str:
    name = f"constraints[{place}], {quoted(constraint)}"
    if not isinstance(multiplier, np.ndarray) or multiplier.all() or not multiplier.any():
        return name
    entries = np.argwhere(multiplier).tolist()
    listed = ", ".join(map(str, entries[:_MOST_LISTED])) + ", ..." * (len(entries) > _MOST_LISTED)
    return f"{name}, at {listed}"


def verify_model(
    prob: cp.Problem, reading: Reading, x: Any, tol: float, intercept: float | None
) -> Certificate:
    """Judge values of the user's variables."""
    if not (reading.is_lifted or reading.inexact):
        return restated(prob, reading, verify(reading.problem, x, tol=tol, intercept=intercept))
    x = as_vector(x, "x", reading.size).copy()
    pattern = reading.penalty._pattern(x)
    if reading.inexact:
        return undecided(x, pattern, math.nan, tol, reading.inexact)
    solution = solve_quietly(reading.problem, start=reading.padded(x), tol=tol)
    best = restated(prob, reading, solution.certificate)
    if solution.x is None:
        return replace(best, x=x, pattern=pattern)
    distance = (abs(x - best.x).max() * (1 + 2.0**-50) + best.distance) * (1 + 2.0**-50)
    holds = _proved_if(bool(best.pattern_holds) and pattern == best.pattern)
    if best.pattern_holds and best.unique and not holds:
        holds = Verdict.REFUTED
    judged = replace(best, x=x, pattern=pattern, pattern_holds=holds, distance=float(distance))
    if best.optimal and (abs(x - best.x) <= 2.0**-51 * abs(x)).all():
        return judged
    return _by_value(reading, judged)


def _by_value(reading: Reading, judged: Certificate) -> Certificate:
    """Bound the objective at x, which is the least over the auxiliary variables alone."""
    problem, x, tol = reading.problem, judged.x, judged.tol
    pin = Linear(Rows.picking(np.arange(len(x)), problem.size + 1), x, x, "x")
    constraints = [*problem.constraints, pin]
    pinned = Problem(
        problem.loss, problem.penalty, constraints=constraints, _offset=problem._offset
    )
    at_x = solve_quietly(pinned, start=reading.padded(x), tol=tol).certificate
    optimal, gap = Verdict.UNDECIDED, math.inf
    if math.isfinite(at_x.upper) and math.isfinite(at_x.lower):
        gap, offset = math.nextafter(at_x.upper - judged.lower, math.inf), float(problem._offset)
        # The tolerance is relative to |loss| + |penalty|; these are safely below and above that.
        least = max(at_x.lower - offset, offset - at_x.upper, 0) - 2.0**-50 * abs(offset)
        most = abs(problem.loss(at_x.x)) + abs(problem.penalty(at_x.x)) + abs(offset)
        is_apart = (
            not _is_rounding(abs(x - judged.repaired).max() / 4, x, 1)
            if judged.repaired is not None
            else False
        )
        if gap <= 0.99 * tol * least and judged.repaired is not None:
            optimal = Verdict.PROVED
        elif is_apart and at_x.lower - judged.upper > 2 * max(tol, _ROUNDING) * most:
            optimal = Verdict.REFUTED
    return replace(
        judged,
        optimal=optimal,
        feasible=_proved_if(math.isfinite(at_x.upper) and not at_x.infeasible),
        gap=gap,
        _obstacle="with auxiliary variables, a point is judged only if it is a minimiser up to "
        "rounding, or is exactly feasible and clear of the tolerance",
    )
