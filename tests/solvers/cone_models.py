"""Seeded problems with curved cones, each with a plain cvxpy model of the same problem."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy.optimize import Bounds, LinearConstraint

import polygauge as pg
from polygauge.linalg.rows import Rows
from polygauge.problem.curved import Exponential, Power, SecondOrder, Semidefinite

KINDS = "second-order", "exponential", "power", "semidefinite"


class Pair(NamedTuple):
    ours: pg.Problem
    plain: cp.Problem
    x: cp.Variable


def cone(kind, rng, x):
    """Return one constraint both ways. It has 0 strictly inside."""
    inside = {
        "second-order": [1.0, 0.2, 0, -0.1, 0],
        "exponential": [-0.5, 1, 1] * 3,
        "power": [1, 0.5, 0.1] * 3,
        "semidefinite": np.eye(3).ravel(),
    }[kind]
    A = rng.normal(size=(len(inside), x.size)) * (rng.random((len(inside), x.size)) < 0.6)
    rows, z = Rows.from_dense(np.column_stack([A, inside])), A @ x + np.array(inside)
    if kind == "second-order":
        return SecondOrder(rows, kind), cp.SOC(z[0], z[1:])
    if kind == "exponential":
        return Exponential(rows, kind), cp.ExpCone(z[::3], z[1::3], z[2::3])
    if kind == "power":
        alphas = rng.uniform(0.1, 0.9, 3)
        return Power(rows, alphas, kind), cp.PowCone3D(z[::3], z[1::3], z[2::3], alphas)
    return Semidefinite(rows, 3, kind), cp.reshape(z, (3, 3), order="F") >> 0


def model(kind, seed):
    """SLOPE under a cone; by turns with a linear loss, bounds, a budget and a limit."""
    rng, size = np.random.default_rng(seed), 10
    x, weights = cp.Variable(size), np.linspace(2, 0.5, size) * rng.uniform(0.3, 2)
    X, y = rng.normal(size=(14, size)), 3 * rng.normal(size=14)
    ours, plain = ([c] for c in cone(kind, rng, x))
    loss, smooth = pg.LeastSquares(X, y), cp.sum_squares(X @ x - y) / 2
    if seed % 4 == 3:
        loss, smooth = pg.Quadratic(None, y[:size]), y[:size] @ x
    if seed % 2:
        ours.append(Bounds(-0.3, 0.7))
        plain += [x >= -0.3, x <= 0.7]
    if seed % 3 == 1:
        ours.append(LinearConstraint(np.ones((1, size)), 0.05, 0.05))
        plain.append(cp.sum(x) == 0.05)
    if seed % 5 == 2:
        ours.append(pg.AtMost(pg.L1(np.ones(size)), 1.5))
        plain.append(cp.norm1(x) <= 1.5)
    objective = cp.Minimize(smooth + cp.dotsort(cp.abs(x), weights))
    problem = pg.Problem(loss, pg.SortedL1(weights), constraints=ours)
    return Pair(problem, cp.Problem(objective, plain), x)
