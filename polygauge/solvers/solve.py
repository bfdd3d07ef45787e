"""Solve a problem, or verify an answer to it."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from polygauge.certify import Certificate
from polygauge.gauges import Pattern
from polygauge.inputs import Floats, as_count, as_scale, as_vector
from polygauge.problem import Problem
from polygauge.solvers.budget import Budget
from polygauge.solvers.composite import prove_composite
from polygauge.solvers.proof import prove_absolute

_DEFAULT_MAX_ITER = 1_000_000


class UnprovedWarning(UserWarning):
    """A solve ended without a proof of optimality, or of the pattern."""


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The result of ``pg.solve``.

    Attributes
    ----------
    x : ndarray
        The coefficients. Zeros and ties are exact.
    intercept : float
        0 if the loss has none.
    objective : float
    status : str
        "optimal" only when that is proved; otherwise "max_iter", "time_limit" or "stalled".
    certificate : Certificate
    iterations : int
        Gradient or Newton steps.
    solve_time : float
        Seconds, the certificate included.
    """

    x: Floats
    intercept: float
    objective: float
    status: str
    certificate: Certificate
    iterations: int
    solve_time: float

    @property
    def pattern(self) -> Pattern:
        """The pattern of x: that of an exact minimiser if ``certificate.pattern_holds``."""
        return self.certificate.pattern

    def __repr__(self) -> str:
        return (
            f"Solution({self.status}, objective {self.objective:.10g}, "
            f"{np.count_nonzero(self.x)} of {len(self.x)} nonzero, "
            f"pattern {self.certificate.pattern_holds})"
        )


def solve(
    problem: Problem,
    *,
    tol: float = 1e-6,
    start: Any = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    verbose: bool = False,
) -> Solution:
    """Solve a problem and certify the result; ``pg.solve`` documents the options."""
    tol = float(as_scale(tol, "tol"))
    start = start.x if isinstance(start, Solution) else start
    x = np.zeros(problem.size)
    if start is not None:
        x = _usable_start(problem, as_vector(start, "start", problem.size))
    budget = Budget(
        _DEFAULT_MAX_ITER if max_iter is None else as_count(max_iter, "max_iter", 0, 2**62),
        math.inf if time_limit in (None, math.inf) else float(as_scale(time_limit, "time_limit")),
        verbose,
    )
    certificate = _prove(problem, x, None, tol, budget)
    status = "optimal" if certificate.optimal else budget.limit_reached or "stalled"
    # An oracle that works only in floats is a class in which no proof of a pattern exists.
    needs_pattern = all(
        t.base._source.is_exact for t in problem.penalty._terms if t.base._is_oracle
    )
    if not certificate.optimal or (needs_pattern and not certificate.pattern_holds):
        limit = budget.limit_reached
        claim = "its pattern" if certificate.optimal else "the answer"
        cause = f"{limit} was reached; raise it" if limit else certificate._obstacle
        message = f"the solve ended with status '{status}', and {claim} is not proved: {cause}"
        warnings.warn(message, UnprovedWarning, stacklevel=3)
    x, intercept = certificate.x.copy(), certificate.intercept
    objective = certificate._objective
    return Solution(x, intercept, objective, status, certificate, budget.iterations, budget.elapsed)


def verify(problem: Problem, x: Any, *, tol: float = 1e-6, intercept: Any = None) -> Certificate:
    """Judge an answer; ``pg.verify`` documents the options."""
    tol, x = float(as_scale(tol, "tol")), as_vector(x, "x", problem.size)
    answer = np.append(x, problem.loss._intercept_for(x, intercept))
    return _prove(problem, _usable_start(problem, x), answer, tol, Budget(_DEFAULT_MAX_ITER))


def _prove(
    problem: Problem, start: Floats, answer: Floats | None, tol: float, budget: Budget
) -> Certificate:
    prove = prove_absolute if problem._is_absolute else prove_composite
    # An overflow in the search only costs a verdict: the checker takes nothing on trust.
    with np.errstate(all="ignore"):
        return prove(problem, start, answer, tol, budget)


def _usable_start(problem: Problem, x: Floats) -> Floats:
    """Return x, or zeros if x is far worse: the rounding at such a point drowns the data."""
    zeros = np.zeros(len(x))
    with np.errstate(all="ignore"):
        is_usable = problem.loss(x) + problem.penalty(x) <= 1e3 * problem.loss(zeros)
    return x if is_usable else zeros
