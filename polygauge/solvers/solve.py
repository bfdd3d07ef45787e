"""Solve a problem, or verify an answer to it."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from polygauge.certify import Certificate
from polygauge.gauges import Pattern
from polygauge.gauges.clusters import ClusterTable
from polygauge.gauges.curved_splitting import Residuals
from polygauge.inputs import Floats, as_count, as_scale, as_vector
from polygauge.problem import Problem
from polygauge.solvers.budget import Budget
from polygauge.solvers.composite import prove_composite
from polygauge.solvers.curved import prove_curved
from polygauge.solvers.equalities import equality_table
from polygauge.solvers.impossible import by_constraint
from polygauge.solvers.judge import Proof
from polygauge.solvers.proof import prove_absolute

_DEFAULT_MAX_ITER = 1_000_000


class UnprovedWarning(UserWarning):
    """A solve ended without a proof of optimality, or of the pattern."""


class NoMinimiserWarning(UserWarning):
    """A problem was proved to be infeasible or unbounded."""


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The result of ``pg.solve``.

    Attributes
    ----------
    x : ndarray or None
        The coefficients, with exact zeros, ties and bounds; None if there is no minimiser.
    intercept : float
        0 if the loss has none.
    objective : float
    status : str
        "optimal", "infeasible" or "unbounded" only when that is proved; "converged" when curved
        cones prevent a proof but ``residuals`` are at most 1e-9; otherwise
        "max_iter", "time_limit" or "stalled". A cvxpy model can also end "converged" for other
        reasons, or with the unproved "seems_infeasible" or "seems_unbounded".
    certificate : Certificate
    iterations : int
        Gradient or Newton steps.
    solve_time : float
        Seconds, the certificate included.
    route : str
        "native", or for a cvxpy model also "lifted" (with auxiliary variables), "conic" (by one of
        cvxpy's solvers) or "conic, then native".
    """

    x: Any
    intercept: float
    status: str
    objective: float
    certificate: Certificate
    iterations: int
    solve_time: float
    _problem: Problem
    _duals: list[Floats]
    route: str = "native"

    @property
    def multipliers(self) -> tuple[Any, ...]:
        """One entry for each constraint, so that the Lagrangian is stationary; empty with no x.

        Linear constraints and bounds have one number a row: positive at an upper bound, negative at
        a lower. ``pg.AtMost`` and ``pg.NormAtMost`` have one number, at least 0.
        """
        constraints = () if self.x is None else self._problem.constraints
        pairs = zip(constraints, by_constraint(constraints, self._duals), strict=True)
        return tuple(constraint.multiplier(own) for constraint, own in pairs)

    @property
    def clusters(self) -> ClusterTable:
        """The entries of x that are equal, and why; ``clusters.named(names)`` puts names in it.

        Examples
        --------
        >>> import polygauge as pg
        >>> from scipy.optimize import Bounds
        >>> loss, g = pg.LeastSquares(None, [9, 5, 4.5, 0.5]), pg.SortedL1([4, 3, 2, 1])
        >>> pg.solve(pg.Problem(loss, g, constraints=Bounds(0, 3))).clusters.named("abcd")
        value  kind                 size  members
            3  at a bound              1  +a
         2.25  tied by the penalty     2  +b, +c
            0  at zero, at a bound     1  d
        """
        if self.x is None:
            raise ValueError(f"the problem is {self.status}, so there are no clusters")
        return equality_table(self._problem, self.x)

    @property
    def residuals(self) -> Residuals | None:
        """With curved cones, the relative ``primal``, ``dual`` and ``complementarity`` errors."""
        return self.certificate._residuals

    def _duals_for(self, problem: Problem) -> list[Floats] | None:
        if not self._duals:
            return None
        terms = [*problem._terms, *(term for c in problem.constraints for term in c.terms)]
        fits = [t.base.size for t in terms] == [len(s) for s in self._duals]
        return self._duals if fits and problem._is_finite else None

    @property
    def pattern(self) -> Pattern:
        """The pattern of x: that of an exact minimiser if ``certificate.pattern_holds``."""
        return self.certificate.pattern

    def __repr__(self) -> str:
        if self.x is None:
            return f"Solution({self.status})"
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
    duals = start._duals_for(problem) if isinstance(start, Solution) else None
    start = start.x if isinstance(start, Solution) else start
    x = np.zeros(problem.size)
    if start is not None:
        x = _usable_start(problem, as_vector(start, "start", problem.size))
    budget = Budget(
        _DEFAULT_MAX_ITER if max_iter is None else as_count(max_iter, "max_iter", 0, 2**62),
        math.inf if time_limit in (None, math.inf) else float(as_scale(time_limit, "time_limit")),
        verbose,
    )
    certificate, duals = _prove(problem, x, None, tol, budget, duals)
    facts = certificate._objective, certificate, budget.iterations, budget.elapsed, problem
    if certificate.infeasible or certificate.unbounded:
        status = "infeasible" if certificate.infeasible else "unbounded"
        warnings.warn(
            f"the problem is {status}: {certificate._obstacle}", NoMinimiserWarning, stacklevel=3
        )
        return Solution(None, 0.0, status, *facts, [])
    residuals = certificate._residuals
    if certificate.optimal == "undecided" and residuals is not None and residuals.are_small:
        return Solution(certificate.x.copy(), certificate.intercept, "converged", *facts, duals)
    status = "optimal" if certificate.optimal else budget.limit_reached or "stalled"
    # An oracle that works only in floats is a class in which no proof of a pattern exists.
    needs_pattern = all(t.base._source.is_exact for t in problem._terms if t.base._is_oracle)
    if not certificate.optimal or (needs_pattern and not certificate.pattern_holds):
        limit = budget.limit_reached
        claim = "its pattern" if certificate.optimal else "the answer"
        cause = f"{limit} was reached; raise it" if limit else certificate._obstacle
        message = f"the solve ended with status '{status}', and {claim} is not proved: {cause}"
        warnings.warn(message, UnprovedWarning, stacklevel=3)
    return Solution(certificate.x.copy(), certificate.intercept, status, *facts, duals)


def verify(problem: Problem, x: Any, *, tol: float = 1e-6, intercept: Any = None) -> Certificate:
    """Judge an answer; ``pg.verify`` documents the options."""
    tol, x = float(as_scale(tol, "tol")), as_vector(x, "x", problem.size)
    answer = problem.loss._point(x, intercept)
    return _prove(problem, _usable_start(problem, x), answer, tol, Budget(_DEFAULT_MAX_ITER))[0]


def _prove(
    problem: Problem,
    start: Floats,
    answer: Floats | None,
    tol: float,
    budget: Budget,
    duals: list[Floats] | None = None,
) -> Proof:
    # An overflow in the search only costs a verdict: the checker takes nothing on trust.
    with np.errstate(all="ignore"):
        if problem._is_absolute:
            return Proof(prove_absolute(problem, start, answer, tol, budget), [])
        prove = prove_curved if problem._is_curved else prove_composite
        return prove(problem, start, answer, tol, budget, duals)


def _usable_start(problem: Problem, x: Floats) -> Floats:
    """Return x, or zeros if x is far worse: the rounding at such a point drowns the data."""
    zeros = np.zeros(len(x))
    if problem.constraints or not problem._is_nonnegative:
        return x
    with np.errstate(all="ignore"):
        at_x, at_zero = (problem.loss(v) + problem.penalty(v) for v in (x, zeros))
    return x if at_x <= 1e3 * at_zero else zeros
