"""Seeded data, and an independent solver to compare with."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import polygauge as pg


def regression(n, p, density=None, seed=0):
    """Draw a design, sparse if it has a density, and a response with five signals."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    if density:
        X = sp.csc_array(X * (rng.random((n, p)) < density))
    return X, X @ (np.arange(p) < 5) + 0.5 * rng.standard_normal(n) + 1


def slope_problem(X, y, level, g=None, intercept=False):
    """Return the problem at ``level`` times the scale that gives 0, by default with BH weights."""
    g = g or pg.SortedL1(pg.weights.bh(X.shape[1], 0.1))
    alpha = level * g.polar(X.T @ (y - intercept * y.mean()))
    return pg.Problem(pg.LeastSquares(X, y, intercept=intercept), alpha * g)


def proved(problem, **options):
    """Solve, and insist on a proof of the answer and its pattern."""
    solution = pg.solve(problem, **options)
    assert solution.status == "optimal" and solution.certificate.pattern_holds
    return solution


def clarabel(loss, g):
    """Minimise ``loss(b, intercept) + g(b)`` with cvxpy's own atoms; return the value and b."""
    b, intercept, weights = cp.Variable(g.size), cp.Variable(), float(g.scale) * g.weights
    penalty = weights @ cp.abs(b) if isinstance(g, pg.L1) else cp.dotsort(cp.abs(b), weights)
    problem = cp.Problem(cp.Minimize(loss(b, intercept) + penalty))
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10), b.value


def assert_stationary(slope, g, x):
    """Check the optimality condition from its definition, given the negative gradient."""
    weights = float(g.scale) * g.weights
    if isinstance(g, pg.L1):
        pulls, bounds, penalty = abs(slope), weights, weights @ abs(x)
    else:
        pulls, bounds = np.sort(abs(slope))[::-1].cumsum(), weights.cumsum()
        penalty = weights @ np.sort(abs(x))[::-1]
    assert (pulls <= bounds + 1e-7 * bounds.max()).all()
    assert abs(slope @ x - penalty) <= 1e-7 * penalty
