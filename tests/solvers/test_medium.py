"""Sizes that need a working set, checked against the optimality condition."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import polygauge as pg
from benchmarks import datasets
from tests.solvers.reference import assert_stationary, proved, regression, slope_problem

GAUGES = {
    "bh": lambda p: pg.SortedL1(pg.weights.bh(p, 0.1)),
    "gaussian": lambda p: pg.SortedL1(pg.weights.gaussian(p, 2000, 0.1)),
    "l1": lambda p: pg.L1(np.linspace(1, 2, p)),
    "linf": pg.LInf,
}
SHAPES = {
    "gram": (900, 300, None),
    "factor": (40, 1200, None),
    "sparse": (300, 1000, 0.03),
    "conjugate gradients": (3000, 700, 0.01),
}


def assert_solves(X, y, level, g=None, intercept=False):
    problem = slope_problem(X, y, level, g, intercept)
    solution = proved(problem)
    residual = y - X @ solution.x - solution.intercept
    assert not intercept or abs(residual.mean()) < 1e-9 * abs(y).max()
    residual -= intercept * residual.mean()
    assert_stationary(X.T @ residual, problem.penalty, solution.x)
    return solution


@pytest.mark.parametrize(("level", "intercept"), [(0.3, False), (0.02, True)])
@pytest.mark.parametrize(
    ("shape", "gauge"),
    # A wide design has many minimisers under LInf; the small designs cover that.
    [(s, g) for s in SHAPES for g in GAUGES if g != "linf" or SHAPES[s][0] > SHAPES[s][1]],
)
def test_each_form_of_the_hessian(shape, gauge, level, intercept):
    X, y = regression(*SHAPES[shape])
    assert assert_solves(X, y, level, GAUGES[gauge](X.shape[1]), intercept).x.any()


@pytest.mark.parametrize("intercept", [False, True])
def test_dense_and_sparse_storage_agree(intercept):
    X, y = regression(150, 600, 0.05)
    forms = X, X.toarray(order="C"), X.toarray(order="F")
    assert len({assert_solves(form, y, 0.05, intercept=intercept).pattern for form in forms}) == 1


@pytest.mark.parametrize("densities", [(None, None), (None, 0.05), (0.05, 0.05)])
def test_weighted_sums_match_the_stacked_design(densities):
    (A, a), (B, d) = (regression(40, 800, density, seed) for seed, density in enumerate(densities))
    counts, g = np.arange(40) % 3, GAUGES["bh"](800) / 2
    loss = pg.LeastSquares(A, a, intercept=True, sample_weight=counts)
    loss += pg.LeastSquares(B, d, intercept=True) + 0.5 * pg.LeastSquares(None, np.zeros(800))
    solution, rows = proved(pg.Problem(loss, g)), np.arange(40).repeat(counts)
    X, y = sp.vstack([sp.csr_array(A[rows]), sp.csr_array(B)]), np.r_[a[rows], d]
    residual = y - X @ solution.x - solution.intercept
    assert residual.sum() == pytest.approx(0, abs=1e-9)
    assert_stationary(X.T @ residual - 0.5 * solution.x, g, solution.x)


def test_zero_is_the_answer_from_alpha_max_on():
    X, y = regression(100, 600)
    assert not assert_solves(X, y, 1 + 1e-9).x.any()
    assert proved(slope_problem(X, y, 1 - 1e-9)).x.any()


def test_strong_correlation_and_a_very_light_penalty():
    assert assert_solves(*datasets.dense(60, 300, 0.99, 10), 1e-5).pattern.dim <= 60


@pytest.mark.parametrize("seed", range(5))
def test_column_scales_far_apart_need_no_exact_arithmetic(seed):
    X, y = regression(27, 100, seed=seed)
    X *= np.logspace(4, -4, 100)
    solution = assert_solves(X, X[:, ::10].sum(axis=1) + y, 0.01, pg.LInf(100), intercept=True)
    assert "floating point" in solution.certificate.explain()


@pytest.mark.parametrize("form", [np.array, sp.csc_array])
def test_an_intercept_absorbs_large_column_means(form):
    X, y = regression(80, 500)
    expected = assert_solves(X, y, 0.1, intercept=True).pattern
    assert proved(slope_problem(form(X + 1e3), y + 1e4, 0.1, intercept=True)).pattern == expected


def test_unpenalised_coordinates_join_the_working_set():
    X, y = regression(120, 700)
    g = pg.L1(20 * (np.arange(700) % 20 > 0))
    solution = proved(pg.Problem(pg.LeastSquares(X, y), g))
    assert solution.x[::20].all()
    assert_stationary(X.T @ (y - X @ solution.x), g, solution.x)


def test_zero_weights_give_least_squares():
    X, y = regression(400, 150)
    solution = proved(pg.Problem(pg.LeastSquares(X, y), pg.SortedL1(np.zeros(150))))
    np.testing.assert_allclose(solution.x, np.linalg.lstsq(X, y)[0], atol=1e-12)


def peak_bytes(X, y, level):
    proved(slope_problem(X, y, level, intercept=True))  # compiles the kernels
    tracemalloc.start()
    try:
        proved(slope_problem(X, y, level, intercept=True))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("order", "CF")
def test_a_dense_design_is_borrowed(order):
    X, y = regression(200, 8000)
    assert peak_bytes(np.asarray(X, order=order), y, 0.5) < X.nbytes / 4


def test_a_full_working_set_takes_one_copy_and_its_gram_matrix():
    X, y = regression(5000, 200)
    assert peak_bytes(X, y, 1e-4) < X.nbytes + 8 * (30 * sum(X.shape) + 4 * 200**2)


@pytest.mark.parametrize("layout", ["csc", "csr"])
def test_a_sparse_design_is_never_densified_or_centred(layout):
    X, y = datasets.sparse(20_000, 50_000, 2e-4, 0, 20)
    assert peak_bytes(X.asformat(layout), y, 0.1) < 12 * X.nnz + 8 * 30 * sum(X.shape)


def test_a_direct_dual_near_its_bound_needs_no_exact_arithmetic():
    problem = pg.Problem(pg.LeastSquares(None, [0, 2 - 1e-10]), pg.FusedLasso([1]))
    solution = pg.solve(problem)
    assert solution.x[0] == solution.x[1] and solution.certificate.pattern_holds
    assert "exact rationals" not in solution.certificate.explain()
