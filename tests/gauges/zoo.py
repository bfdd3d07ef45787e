"""Gauges beside plain cvxpy formulas for them, which use nothing of ours."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import polygauge as pg

SIZE = 6
_rng = np.random.default_rng(3)
V = _rng.standard_normal((12, SIZE))
V = np.vstack([V, -V.sum(axis=0)])
ONE_SIDED = np.vstack([abs(V[:3]), np.zeros(SIZE)])
DEPENDENT = _rng.integers(-2, 3, (9, SIZE)).astype(float)
EDGES = np.array([[0, 1], [1, 2], [2, 0], [3, 4], [4, 0], [4, 3]])
FALLING, GINI = np.array([5, 4, 3, 3, 1, 0.5]), np.array([5.0, 3, 1, -1, -3, -5])
D = np.diff(np.eye(SIZE), axis=0)


def top_two(x):
    return np.sign(x) * (np.argsort(np.argsort(-abs(x))) < 2)


def best_row(x):
    return V[np.argmax(V @ x)]


ZOO = {
    "max linear": (pg.MaxLinear(V), lambda x: cp.max(V @ x)),
    "one-sided": (pg.MaxLinear(ONE_SIDED), lambda x: cp.max(ONE_SIDED @ x)),
    "gini": (pg.OWA(GINI), lambda x: cp.dotsort(x, GINI)),
    "range": (0.3 * pg.OWA([1, 0, 0, 0, 0, -1]), lambda x: 0.3 * (cp.max(x) - cp.min(x))),
    "chain": (pg.FusedLasso(FALLING[:5] - 1), lambda x: (FALLING[:5] - 1) @ cp.abs(D @ x)),
    "fused": (
        pg.FusedLasso(FALLING[1:], sparsity=0.4),
        lambda x: FALLING[1:] @ cp.abs(D @ x) + 0.4 * cp.norm1(x),
    ),
    "graph": (
        pg.TotalVariation(EDGES, SIZE, FALLING) / 4,
        lambda x: FALLING @ cp.abs(x[EDGES[:, 1]] - x[EDGES[:, 0]]) / 4,
    ),
    "unequal sparsity": (
        pg.FusedLasso(np.ones(5)) + pg.L1(FALLING / 4),
        lambda x: cp.norm1(D @ x) + FALLING @ cp.abs(x) / 4,
    ),
    "trend": (pg.L1(np.ones(4)) @ pg.differences(SIZE, 2), lambda x: cp.norm1(cp.diff(x, 2))),
    "dependent rows": (
        0.2 * pg.L1(np.ones(9)) @ sp.coo_matrix(DEPENDENT),
        lambda x: 0.2 * cp.norm1(DEPENDENT @ x),
    ),
    "sorted differences": (
        pg.SortedL1(FALLING[1:] / 3) @ D + 0.1 * pg.L1(np.ones(SIZE)),
        lambda x: cp.dotsort(cp.abs(D @ x), FALLING[1:] / 3) + 0.1 * cp.norm1(x),
    ),
    "subsets": (
        pg.SortedL1([2, 1, 0.5]).on([4, 0, 2], SIZE) + pg.LInf(2).on([1, 5], SIZE),
        lambda x: cp.dotsort(cp.abs(x[[4, 0, 2]]), [2, 1, 0.5]) + cp.norm_inf(x[[1, 5]]),
    ),
    "rounded product": (
        pg.LInf(5) @ (0.1 * D) @ V[:6],
        lambda x: cp.norm_inf(0.1 * D @ (V[:6] @ x)),
    ),
    "oracle": (pg.from_oracle(top_two, SIZE), lambda x: cp.sum_largest(cp.abs(x), 2)),
    "oracle in a sum": (
        0.5 * pg.from_oracle(best_row, SIZE) + pg.from_oracle(top_two, 5) @ D,
        lambda x: 0.5 * cp.max(V @ x) + cp.sum_largest(cp.abs(D @ x), 2),
    ),
}


def minimiser(objective, x, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    return x.value, problem.value
