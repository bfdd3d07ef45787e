"""``prob.solve(method="polygauge")``."""

import time
from typing import Any

import cvxpy as cp
import numpy as np

from polygauge.atoms.internals import register_method, store_results
from polygauge.atoms.reader import read_problem
from polygauge.solvers import solve

_OPTIONS = ("tol", "max_iter", "time_limit", "verbose")
_STATUSES = {
    "optimal": cp.OPTIMAL,
    "max_iter": cp.USER_LIMIT,
    "time_limit": cp.USER_LIMIT,
    "infeasible": cp.INFEASIBLE,
    "unbounded": cp.UNBOUNDED,
    "stalled": cp.OPTIMAL_INACCURATE,
}


def solve_method(prob: cp.Problem, *args: Any, warm_start: bool = True, **options: Any) -> float:
    """Solve a cvxpy problem with polygauge's own solver, and return its value.

    Parameters
    ----------
    prob : cvxpy.Problem
        Least squares plus polyhedral penalties; see ``read_problem``.
    warm_start : bool
        Whether to start from the variable's value, if it has one.
    **options
        ``tol``, ``max_iter``, ``time_limit`` and ``verbose``, as for ``pg.solve``.

    Examples
    --------
    >>> import polygauge as pg
    >>> b = cp.Variable(3)
    >>> loss = 0.5 * cp.sum_squares(np.array([9, -5, 2]) - b)
    >>> prob = cp.Problem(cp.Minimize(loss + pg.sorted_l1(b, [3, 2, 1])))
    >>> print(prob.solve(method="polygauge"), b.value)
    32.0 [ 6. -3.  1.]
    """
    unknown = [*map(repr, args), *(name for name in options if name not in _OPTIONS)]
    if unknown:
        raise TypeError(
            f'method="polygauge" does not take {", ".join(unknown)}; its options are the keywords '
            f"{', '.join(_OPTIONS)} and warm_start. To choose a cvxpy solver, leave out method"
        )
    began = time.perf_counter()
    reading = read_problem(prob)
    setup_time = time.perf_counter() - began
    start = reading.coefficients.value if warm_start else None
    if start is not None:
        start = reading.flattened(start) if np.isfinite(start).all() else None
    sign = -1 if isinstance(prob.objective, cp.Maximize) else 1
    solution = solve(reading.problem, start=start, **options)
    store_results(
        prob,
        _STATUSES[solution.status],
        sign * solution.objective,
        {} if solution.x is None else reading.by_variable(solution.x, solution.intercept),
        setup_time=setup_time,
        solve_time=solution.solve_time,
        iterations=solution.iterations,
        extra_stats=solution,
    )
    return prob.value


register_method("polygauge", solve_method)
