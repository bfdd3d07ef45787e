"""Other gauges beside their plain cvxpy models, from arrays to answer, our certificate included."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import polygauge as pg
from benchmarks import datasets
from benchmarks.conic import beside_conic_solvers, conic_table


def max_linear(rows, size):
    rng = np.random.default_rng(7)
    V, v = rng.standard_normal((rows, size)), 3 * rng.standard_normal(size)

    def model():
        x = cp.Variable(size)
        return cp.Problem(cp.Minimize(0.5 * cp.sum_squares(x - v) + cp.max(V @ x)))

    return lambda: pg.Problem(pg.LeastSquares(None, v), pg.MaxLinear(V)), model


def grid_differences(shape):
    edges, identity = pg.grid_edges(shape), sp.eye_array(np.prod(shape), format="csr")
    return identity[edges[:, 1]] - identity[edges[:, 0]]


def sorted_differences(image, scale):
    v, D = image.ravel(), grid_differences(image.shape)
    w = scale * pg.weights.bh(D.shape[0], 0.1)

    def problem():
        return pg.Problem(pg.LeastSquares(None, v), pg.SortedL1(w) @ D + pg.L1(np.ones(len(v))))

    def model():
        x = cp.Variable(len(v))
        penalty = cp.dotsort(cp.abs(D @ x), w) + cp.norm1(x)
        return cp.Problem(cp.Minimize(0.5 * cp.sum_squares(x - v) + penalty))

    return problem, model


def total_variation(image, scale):
    v, D, edges = image.ravel(), grid_differences(image.shape), pg.grid_edges(image.shape)

    def model():
        x = cp.Variable(len(v))
        return cp.Problem(cp.Minimize(0.5 * cp.sum_squares(x - v) + scale * cp.norm1(D @ x)))

    def problem():
        return pg.Problem(pg.LeastSquares(None, v), scale * pg.TotalVariation(edges, len(v)))

    return problem, model


def fused_lasso(X, y, level):
    p = X.shape[1]
    scale = level * pg.FusedLasso(np.ones(p - 1), 1).polar(X.T @ y)

    def model():
        b = cp.Variable(p)
        penalty = scale * (cp.norm1(cp.diff(b)) + cp.norm1(b))
        return cp.Problem(cp.Minimize(0.5 * cp.sum_squares(y - X @ b) + penalty))

    def problem():
        return pg.Problem(pg.LeastSquares(X, y), scale * pg.FusedLasso(np.ones(p - 1), 1))

    return problem, model


def trend_filter(v, scale):
    D = pg.differences(len(v), 2)

    def model():
        x = cp.Variable(len(v))
        return cp.Problem(cp.Minimize(0.5 * cp.sum_squares(x - v) + scale * cp.norm1(D @ x)))

    def problem():
        return pg.Problem(pg.LeastSquares(None, v), scale * pg.L1(np.ones(len(v) - 2)) @ D)

    return problem, model


def cases(folder):
    camera, cgh = (np.load(Path(folder) / f"{n}.npz")["y"] for n in ("camera128", "cgh_gbm29"))
    for rows, size in (2_000, 50), (20_000, 200):
        yield f"MaxLinear prox, {rows} x {size}", *max_linear(rows, size)
    for scale in 1, 4:
        name = f"sorted differences + L1, 16 x 16, {scale}"
        yield name, *sorted_differences(camera[56:72, 56:72], scale)
    for scale in 2, 10, 50:
        yield f"total variation, camera128, {scale}", *total_variation(camera, scale)
    yield "total variation, camera128 / 255, 0.1", *total_variation(camera / 255, 0.1)
    for level in 0.5, 0.1, 0.02:
        data = datasets.real(folder, "gasoline", "std")
        yield f"fused lasso, gasoline, {level}", *fused_lasso(*data, level)
    yield "trend filter, cgh_gbm29", *trend_filter(cgh, 5.0)
    walk = np.random.default_rng(7).standard_normal(10_000).cumsum()
    yield "trend filter, a walk of 10000", *trend_filter(walk, 100.0)


def run(folder):
    table = conic_table("Other gauges, beside the plain cvxpy model")
    for name, problem, model in cases(folder):
        beside_conic_solvers(table, name, problem, model)
