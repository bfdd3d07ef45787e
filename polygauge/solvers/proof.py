"""Solve with a sorted or weighted L1 norm, and find a witness that decides every verdict."""

import contextlib

import numpy as np

from polygauge.certify import Certificate, Verdict, Witness, check
from polygauge.certify.exact import RationalProblem
from polygauge.certify.rational_loss import TooCostlyError
from polygauge.inputs import Floats
from polygauge.problem import Problem
from polygauge.solvers.budget import Budget
from polygauge.solvers.exact_descent import descend_exactly
from polygauge.solvers.model import slope_at
from polygauge.solvers.working_set import minimise

_RIVAL_ATTEMPTS = 3


def prove_absolute(
    problem: Problem, start: Floats, answer: Floats | None, tol: float, budget: Budget
) -> Certificate:
    """Solve from ``start`` and judge the answer; with no answer, judge the minimiser found."""

    def judge(witness: Witness, allowance: float) -> Certificate:
        certificate = check(problem, witness, answer, tol=tol, allowance=allowance)
        budget.report(certificate._headline())
        return certificate

    point = _search(problem, start, budget)
    if point is None:
        point = problem.loss._point(np.zeros(problem.size))
    if budget.limit_reached:
        return judge(Witness(point), 0)
    certificate = judge(Witness(point), budget.exact_allowance)
    if certificate.repaired is None and budget.exact_allowance:
        with contextlib.suppress(TooCostlyError, OverflowError):
            point = descend_exactly(RationalProblem(problem, budget.exact_allowance), point)
            certificate = judge(Witness(point), budget.exact_allowance)
    for seed in range(_RIVAL_ATTEMPTS):
        if certificate.repaired is None or certificate.unique is not Verdict.UNDECIDED:
            break
        rival = _rival(problem, certificate.repaired, seed, budget)
        if rival is not None:
            second = judge(Witness(point, rival), budget.exact_allowance)
            certificate = certificate if second.repaired is None else second
    return certificate


def _search(problem: Problem, start: Floats, budget: Budget) -> Floats | None:
    """Return the point that floating point finds, or None if the search overflowed."""
    x = minimise(problem, start, budget)
    if not np.isfinite(x @ x):
        return None
    point = problem.loss._point(x)
    return point if np.isfinite(point[-1]) else None


def _rival(problem: Problem, x: Floats, seed: int, budget: Budget) -> Floats | None:
    """Look for a second minimiser, by solving again from a push along the slope."""
    slope = slope_at(problem.loss, x)
    if budget.limit_reached or not slope.any():
        return None
    pushes = np.random.default_rng(seed).random(len(x)) * np.sign(slope) * abs(x).max()
    pull, _ = problem._absolute._entering(slope, np.zeros(0, np.int64))
    is_near = pull >= 0.999 * pull[x != 0].min(initial=pull.max())
    rival = _search(problem, x + pushes * is_near, budget)
    if rival is None or np.allclose(rival[:-1], x, rtol=1e-9, atol=1e-9 * abs(x).max()):
        return None
    return rival
