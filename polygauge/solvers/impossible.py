"""Find and prove the ray of a problem that is infeasible or unbounded."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from polygauge.certify import Certificate, Verdict
from polygauge.certify.rays import proves_infeasible
from polygauge.gauges.lagrangian import Lagrangian
from polygauge.gauges.maps import as_map
from polygauge.gauges.splitting import Group, Quadratic, Splitting
from polygauge.gauges.term import Term
from polygauge.inputs import Floats
from polygauge.linalg.hessian import diagonal_hessian
from polygauge.linalg.rows import Rows
from polygauge.problem import LeastSquares, Loss, Problem
from polygauge.problem.constraints import Constraint, Linear
from polygauge.solvers.budget import Budget

# Dropping each constraint in turn costs a solve, so only short lists are cut down.
_MOST_TO_CUT = 12


def constraint_groups(constraints: tuple[Constraint, ...]) -> list[Group]:
    """Return constraints in the general solver's form."""
    return [Group(constraint.terms, constraint.is_limit) for constraint in constraints]


def by_constraint(constraints: tuple[Constraint, ...], duals: list[Floats]) -> list[list[Floats]]:
    """Return the duals of each constraint, which are the last in the list."""
    remaining = iter(duals[len(duals) - sum(len(c.terms) for c in constraints) :])
    return [[next(remaining) for _ in constraint.terms] for constraint in constraints]


def as_infeasible(problem: Problem, rough: Certificate, budget: Budget) -> Certificate | None:
    """Return a certificate of infeasibility, with few constraints in it, if one is proved."""
    kept = list(range(len(problem.constraints)))
    ray = _proved_ray(problem, kept, budget)
    if ray is None:
        return None
    for k in kept.copy() if sum(any(s.any() for s in own) for own in ray) <= _MOST_TO_CUT else []:
        if any(s.any() for s in ray[k]):
            others = [j for j in kept if j != k and any(s.any() for s in ray[j])]
            shorter = _proved_ray(problem, others, budget)
            ray, kept = (ray, kept) if shorter is None else (shorter, others)
    multipliers = tuple(c.multiplier(own) for c, own in zip(problem.constraints, ray, strict=True))
    clashing = tuple(k for k, own in enumerate(ray) if any(s.any() for s in own))
    names = "; ".join(_describe(problem.constraints[k], multipliers[k]) for k in clashing)
    cause = f"no point meets these constraints together: {names}"
    return _without_minimiser(
        rough, "infeasible", np.inf, cause, ray=multipliers, clashing=clashing
    )


def _describe(constraint: Constraint, multiplier: Floats | float) -> str:
    rows = np.flatnonzero(multiplier)
    if np.size(multiplier) == 1 or len(rows) == np.size(multiplier):
        return constraint.name
    listed = ", ".join(map(str, rows[:6])) + ", ..." * (len(rows) > 6)
    return f"{constraint.name}, in {'rows' if len(rows) > 1 else 'row'} {listed}"


def _proved_ray(problem: Problem, kept: list[int], budget: Budget) -> list[list[Floats]] | None:
    """With no objective, the multipliers of constraints that cannot be met grow along a ray."""
    if not kept:
        return None
    constraints, nothing = tuple(problem.constraints[k] for k in kept), np.zeros(problem.size)
    alone = Problem(Loss((), size=problem.size), constraints=constraints)
    flat = Quadratic(diagonal_hessian(nothing), nothing, lambda x: nothing)
    method = Lagrangian(Splitting(flat, constraint_groups(constraints)), nothing, budget.take_step)
    for duals in method.rays():
        if any(
            proves_infeasible(alone, tuple(duals), m, budget.exact_allowance) for m in (1e-9, 1e-6)
        ):
            own = dict(zip(kept, by_constraint(constraints, duals), strict=True))
            return [
                own.get(k, [np.zeros(t.base.size) for t in c.terms])
                for k, c in enumerate(problem.constraints)
            ]
    return None


def as_unbounded(
    problem: Problem, rough: Certificate, prove: Callable[[Problem], Certificate]
) -> Certificate | None:
    """Return a certificate of unboundedness, if two problems with a minimiser prove it.

    The first shows a feasible point. The second minimises, over the directions that the constraints
    allow and the loss is flat along, the objective's rate of change plus ``0.5 * ||d||^2``.
    """
    loss, size = problem.loss, problem.size + problem.loss.has_intercept
    if any(form.shift for form in loss._forms):
        return None
    nearest = Problem(LeastSquares(None, np.zeros(problem.size)), constraints=problem.constraints)
    if problem.constraints and not np.isfinite(prove(nearest).upper):
        return None

    def direction_of(rows: Rows) -> Rows:
        return rows.widened().widened() if loss.has_intercept else rows.widened()

    flats = [
        direction_of(as_map(form.given, "P"))
        for form in loss._forms
        if np.array_equal(form.given, form.matrix)
    ]
    if len(flats) < len(loss._forms):
        return None
    for piece in loss._pieces:
        rows = direction_of(as_map(piece.X, "X"))
        if piece.has_intercept:
            count = len(rows)
            adding = Rows.pairing(np.arange(count), 1, np.full(count, count), 1, count + 1)
            rows = adding @ Rows.stack([rows, Rows.picking(np.array([size - 1]), size + 1)])
        is_weighted = np.prod([np.ones(len(rows)), *(f != 0 for f in piece.row_factors)], axis=0)
        flats.append(rows.take((is_weighted * bool(piece.scale)).nonzero()[0]))

    def moved(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(Term(term.base, direction_of(term.rows.narrowed())) for term in terms)

    constraints: list[Constraint] = [
        Linear(rows, np.zeros(len(rows)), np.zeros(len(rows)), "") for rows in flats if len(rows)
    ]
    constraints += [
        constraint.with_terms(moved(constraint.terms)) for constraint in problem.constraints
    ]
    tilt = loss._tilt and (loss._tilt.widened() if loss.has_intercept else loss._tilt)
    pull = Loss(LeastSquares(None, np.zeros(size))._pieces, (), tilt)
    found = prove(Problem(pull, constraints=constraints)._with_terms(moved(problem._terms)))
    if not found.upper < 0:
        return None
    cause = "the objective falls without end along the direction in `ray`"
    return _without_minimiser(
        rough, "unbounded", -np.inf, cause, ray=found.x[: problem.size].copy()
    )


def _without_minimiser(
    rough: Certificate, kind: str, value: float, cause: str, **fields: Any
) -> Certificate:
    fields |= dict.fromkeys(
        ["optimal", "pattern_holds", "infeasible", "unbounded"], Verdict.REFUTED
    )
    fields |= dict.fromkeys(["lower", "upper", "_objective"], value) | {kind: Verdict.PROVED}
    fields |= {"unique": Verdict.UNDECIDED, "gap": np.inf, "distance": np.inf, "repaired": None}
    return replace(rough, **fields, _obstacle=cause)
