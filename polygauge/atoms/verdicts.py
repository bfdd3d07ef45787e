"""What the certificate of a restated problem says about the user's own model."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from polygauge.atoms.lifting import OBJECTIVE
from polygauge.atoms.reader import Reading
from polygauge.atoms.refusal import quoted
from polygauge.certify import Certificate, Verdict
from polygauge.certify.values import feasibility
from polygauge.gauges import Pattern
from polygauge.inputs import Floats, Ints, as_vector
from polygauge.linalg.rows import Rows
from polygauge.problem import Problem
from polygauge.problem.constraints import Constraint, Linear
from polygauge.solvers import NoMinimiserWarning, Solution, UnprovedWarning, solve, verify

# To refute x, every point within this share of its entries must fail: it may be rounded.
_NEAR = 2.0**-26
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
    # An auxiliary variable can be to blame for any refutation.
    shows_pattern = reading.problem.penalty._pattern(found.x) == found.pattern
    judged = replace(
        found,
        feasible=_proved_if(bool(found.feasible)),
        pattern_holds=_proved_if(bool(found.pattern_holds) and shows_pattern),
        unique=_proved_if(bool(found.unique)),
        x=x,
        pattern=pattern,
        repaired=None if found.repaired is None else found.repaired[: reading.size],
        _obstacle=found._obstacle or "that cannot be told apart from the auxiliary variables",
    )
    carried = replace(judged, optimal=_proved_if(bool(found.optimal)))
    if OBJECTIVE not in reading.owners or found.distance == 0:
        return carried
    valued = _by_value(reading, judged, found.x)
    if valued.optimal or not found.optimal:
        return valued
    # At a point that is exactly feasible, the restated objective is at least the model's.
    is_exact = feasibility(reading.problem, np.append(found.x, found.intercept), 0.0)[0]
    return carried if is_exact else valued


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
    intercept = reading.problem.loss._intercept_for(reading.padded(x), intercept)
    errors = abs(np.append(x, intercept) - np.append(best.x, best.intercept))
    distance = float(errors.max() + best.distance) * (1 + 2.0**-50)
    holds = _proved_if(bool(best.pattern_holds) and pattern == best.pattern)
    if best.pattern_holds and best.unique and not holds:
        holds = Verdict.REFUTED
    judged = replace(
        best, x=x, intercept=intercept, pattern=pattern, pattern_holds=holds, distance=distance
    )
    if not errors.any():
        return judged
    point = np.append(x, solution.x[len(x) :])
    problem = reading.problem
    is_feasible = bool(feasibility(problem, np.append(point, intercept), tol)[0])
    if not is_feasible:
        held = np.arange(len(x))
        is_feasible = math.isfinite(_pinned(problem, problem.constraints, point, held, tol).upper)
    return _by_value(reading, replace(judged, feasible=_proved_if(is_feasible)), point)


def _pinned(
    problem: Problem,
    constraints: Sequence[Constraint],
    point: Floats,
    held: Ints,
    tol: float,
    play: float = 0.0,
) -> Certificate:
    """Solve under some constraints, with some coordinates held within a share of their values."""
    room = play * abs(point[held])
    pin = Linear(Rows.picking(held, problem.size + 1), point[held] - room, point[held] + room, "x")
    pinned = Problem(
        problem.loss, problem.penalty, constraints=[*constraints, pin], _offset=problem._offset
    )
    return solve_quietly(pinned, start=point, tol=tol).certificate


def _by_value(reading: Reading, judged: Certificate, point: Floats) -> Certificate:
    """Judge x by the objective there: the least over the variables that stand for its atoms."""
    problem, tol = reading.problem, judged.tol
    blank = replace(judged, optimal=Verdict.UNDECIDED, gap=math.inf)
    if judged.repaired is None:
        return blank
    pairs = zip(problem.constraints, reading.owners, strict=True)
    defining = [constraint for constraint, owner in pairs if owner == OBJECTIVE]
    is_held = np.ones(problem.size + 1, bool)
    for term in (term for constraint in defining for term in constraint.terms):
        is_held[term.rows.indices] = False
    is_held[: reading.size] = True
    held = is_held[:-1].nonzero()[0]
    at_x = _pinned(problem, defining, point, held, tol)
    # That solve chose the best intercept, and the loss is a parabola around it.
    weight = sum(float(p.row_weights.sum()) for p in problem.loss._pieces if p.has_intercept)
    rise = weight * (abs(judged.intercept - at_x.intercept) + at_x.distance) ** 2 if weight else 0
    low, high, offset = (
        at_x.lower,
        math.nextafter(at_x.upper + rise, math.inf),
        float(problem._offset),
    )
    cause = "the objective at x, through its auxiliary variables, is not clear of the tolerance"
    if at_x.infeasible or not math.isfinite(high - low):
        return replace(blank, _obstacle=cause)
    # The tolerance is relative to |loss| + |penalty|; these are safely below and above that.
    least = max(low - offset, offset - high, 0) - 2.0**-50 * abs(offset)
    most = 2 * (abs(problem.loss(at_x.x)) + abs(problem.penalty(at_x.x)) + abs(offset) + rise)
    gap, optimal = math.nextafter(high - judged.lower, math.inf), Verdict.UNDECIDED
    if judged.feasible and max(gap, judged.upper - low) <= 0.99 * tol * least:
        optimal = Verdict.PROVED
    elif low > (ceiling := judged.upper + max(tol, 1e-8) * most):
        nearby = _pinned(problem, defining, point, held, tol, _NEAR)
        optimal = Verdict.REFUTED if ceiling < nearby.lower < math.inf else optimal
    return replace(
        judged, optimal=optimal, gap=gap, _obstacle=judged._obstacle if optimal else cause
    )
