"""The atom and the solve method beside cvxpy's dotsort, on least squares with 100 rows."""

import math
import warnings
from functools import partial

import cvxpy as cp
import numpy as np

import polygauge as pg
from benchmarks.harness import CAP_SECONDS, Table, capped, milliseconds, ratio, require, timed

SOLVERS = [cp.CLARABEL, cp.ECOS, cp.SCS, cp.OSQP, cp.HIGHS]
SIZES = [5, 20, 50, 200, 500]
# The first-order solvers stop near these relative errors at their defaults.
TOLERANCES = {cp.SCS: 1e-3, cp.OSQP: 1e-3}
# For all but the interior-point solvers, the full cap would double the suite's time.
SHORT_CAP = 35.0


def simulate(p, n=100):
    """Return X, y, BH weights, and a fifth of the scale at which the answer is 0."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    y = 2 * X[:, : max(2, p // 25)].sum(axis=1) + rng.standard_normal(n)
    w = pg.weights.bh(p, 0.1)
    return X, y, w, 0.2 * pg.SortedL1(w).polar(X.T @ y)


def dotsort(b, w):
    return cp.dotsort(cp.abs(b), w)


def build(penalty, X, y, w, alpha):
    b = cp.Variable(len(w))
    return cp.Problem(cp.Minimize(0.5 * cp.sum_squares(y - X @ b) + alpha * penalty(b, w)))


def solve_with(prob, solver):
    """Return the coefficients of a plain solve, or None if the solver gives up."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            prob.solve(solver)
        except cp.SolverError:
            return None
    return prob.variables()[0].value


def time_plain(penalty, data, solver):
    def warm_up():
        solve_with(build(penalty, *simulate(5)), solver)

    cap = CAP_SECONDS if solver in (cp.CLARABEL, cp.ECOS) else SHORT_CAP
    fresh = partial(build, penalty, *data)
    return capped(solve_with, solver, prepare=fresh, warm_up=warm_up, cap=cap, budget=0.3)


def excess(x, data, optimum):
    """Return how far the objective at x is above the optimum, relative to it."""
    X, y, w, alpha = data
    return (0.5 * np.sum((y - X @ x) ** 2) + alpha * w @ np.sort(abs(x))[::-1]) / optimum - 1


def error_cell(timing, data, optimum, tolerance):
    if timing.result is None:
        return "-" if timing.capped else "failed"
    error = excess(timing.result, data, optimum)
    require(-1e-9 < error < tolerance, f"an objective is off by {error:.1e}")
    return f"{max(error, 0):.0e}"


def solve_by_method(prob):
    prob.solve(method="polygauge")
    return prob


def time_method(data):
    fresh = partial(build, pg.sorted_l1, *data)
    solve_by_method(fresh())
    timing = timed(solve_by_method, prepare=fresh)
    certificate = timing.result.solver_stats.extra_stats.certificate
    require(certificate.optimal and certificate.pattern_holds, "the method proved nothing")
    return timing._replace(result=timing.result.variables()[0].value), certificate.upper


def run(folder):
    """Print both comparisons. The data are simulated, so the folder is not read."""
    columns = ["case", "dotsort ms", "ours ms", "speed-up", "dotsort error", "our error"]
    table = Table("Plain prob.solve(): pg.sorted_l1 beside dotsort", columns)
    for p in SIZES:
        data = simulate(p)
        method, optimum = time_method(data)
        for solver in SOLVERS:
            peer, ours = (time_plain(f, data, solver) for f in (dotsort, pg.sorted_l1))
            if solver == cp.CLARABEL:
                clarabel = peer
            table.row(
                f"100 x {p}, {solver}",
                milliseconds(peer),
                milliseconds(ours),
                "-" if ours.capped or ours.result is None else ratio(peer, ours),
                error_cell(peer, data, optimum, math.inf if solver in TOLERANCES else 1e-6),
                error_cell(ours, data, optimum, TOLERANCES.get(solver, 1e-6)),
            )

    table = Table('prob.solve(method="polygauge") beside dotsort with Clarabel', columns)
    errors = (error_cell(timing, data, optimum, 1e-6) for timing in (clarabel, method))
    times = milliseconds(clarabel), milliseconds(method), ratio(clarabel, method)
    table.row(f"100 x {SIZES[-1]}, proof included", *times, *errors)
